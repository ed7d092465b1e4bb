-- docs/architecture.md explains each private column.
ALTER TABLE taskrow ADD COLUMN key_salt INTEGER;
ALTER TABLE taskrow ADD COLUMN replace_count INTEGER;
ALTER TABLE taskrow ADD COLUMN cancelled_by_parent INTEGER;

-- key_salt 0 keeps a task's idempotency key. A claim sets it for a task that already has attempts.
UPDATE taskrow SET key_salt = 0 WHERE attempts = 0;

-- last_error alone may be left over from before a retry, so the parent must have ended first.
UPDATE taskrow SET cancelled_by_parent = 1
WHERE mark = 4 AND after_ids IS NOT NULL AND EXISTS (
    SELECT 1 FROM taskrow_wait w JOIN taskrow parent ON parent.id = w.parent_id
    WHERE w.unmet = 0 AND w.task_id = taskrow.id AND parent.mark IN (3, 4) AND parent.finished_at <= taskrow.finished_at
        AND taskrow.last_error LIKE 'task ' || parent.id || ' in after_ids %'
);

ALTER TABLE taskrow_runner ADD COLUMN aliases TEXT;

-- run_at and delay_ms are both lower bounds. A row that already has its delay, or has run, is being
-- restored or copied.
DROP TRIGGER taskrow_apply_delay;
CREATE TRIGGER taskrow_apply_delay AFTER INSERT ON taskrow
WHEN NEW.delay_ms IS NOT NULL AND (NEW.run_at = strftime('%Y-%m-%d %H:%M:%f', 'now') OR (
    NEW.delay_ms > 0 AND NEW.status = 'pending' AND NEW.started_at IS NULL
    AND NEW.due < 1000 * (CAST(julianday('now') * 86400000 + 0.5 AS INTEGER) - 210866760000000 + NEW.delay_ms)
    AND NEW.run_at IS NOT strftime('%Y-%m-%d %H:%M:%f', NEW.created_at, (NEW.delay_ms / 1000.0) || ' seconds')))
BEGIN
    UPDATE taskrow SET run_at = strftime('%Y-%m-%d %H:%M:%f', 'now', (NEW.delay_ms / 1000.0) || ' seconds')
    WHERE id = NEW.id;
END;

CREATE TRIGGER taskrow_reject_update BEFORE UPDATE OF delay_ms, serial_key, after_ids ON taskrow
WHEN NEW.replace_count IS OLD.replace_count
BEGIN
    SELECT CASE
        WHEN NEW.delay_ms IS NOT OLD.delay_ms
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_delay_ms_is_immutable_so_update_run_at')
        WHEN NEW.serial_key IS NOT OLD.serial_key
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_serial_key_is_immutable')
        WHEN NEW.after_ids IS NOT OLD.after_ids
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_after_ids_is_immutable')
    END;
END;

-- INSERT OR IGNORE drops a row that violates a constraint, but does not ignore RAISE. So this repeats
-- the table's constraints.
CREATE TRIGGER taskrow_reject_insert BEFORE INSERT ON taskrow
BEGIN
    SELECT CASE
        WHEN NEW.task_type IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.task_type')
        WHEN NEW.exec_handler IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.exec_handler')
        WHEN NEW.exec_param IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.exec_param')
        WHEN NEW.status IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.status')
        WHEN NEW.retry_times IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.retry_times')
        WHEN NEW.run_at IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.run_at')
        WHEN NEW.priority IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.priority')
        WHEN NEW.created_at IS NULL THEN RAISE(ABORT, 'NOT NULL constraint failed: taskrow.created_at')
        WHEN length(NEW.task_type) > 100
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_task_type_has_at_most_100_characters')
        WHEN length(NEW.exec_handler) NOT BETWEEN 1 AND 200
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_exec_handler_has_1_to_200_characters')
        WHEN length(CAST(NEW.exec_param AS BLOB)) > 8388608
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_exec_param_is_at_most_8_mib')
        WHEN NOT json_valid(NEW.exec_param)
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_exec_param_is_json')
        WHEN NOT (NEW.status = 'pending' OR NEW.status = 'running'
            OR NEW.status = 'succeeded' OR NEW.status = 'failed' OR NEW.status = 'cancelled')
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_status_is_known')
        WHEN NEW.status = 'running' AND NEW.claim IS NULL
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_only_a_runner_sets_running')
        WHEN NEW.retry_times NOT BETWEEN 0 AND 2147483647
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_retry_times_is_not_negative')
        WHEN NEW.due IS NULL
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_run_at_is_an_iso_date_with_time_or_unix_seconds_or_ms')
        WHEN NEW.delay_ms NOT BETWEEN -31557600000000 AND 31557600000000
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_delay_ms_is_within_1000_years')
        WHEN NEW.priority NOT BETWEEN -10 AND 10
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_priority_is_from_minus_10_to_10')
        WHEN NEW.max_attempts NOT BETWEEN 1 AND 2147483647
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_max_attempts_is_at_least_1')
        WHEN length(NEW.task_key) NOT BETWEEN 1 AND 255
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_task_key_has_1_to_255_characters')
        WHEN length(NEW.request_id) NOT BETWEEN 1 AND 255
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_request_id_has_1_to_255_characters')
        WHEN length(NEW.serial_key) NOT BETWEEN 1 AND 255
            THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_serial_key_has_1_to_255_characters')
        WHEN CASE
            WHEN NEW.after_ids IS NULL THEN 0
            WHEN length(NEW.after_ids) > 1048576 OR NOT json_valid(NEW.after_ids) THEN 1
            ELSE json_type(NEW.after_ids) <> 'array' OR NEW.after_ids GLOB '*[A-Za-z.{-]*'
        END THEN RAISE(ABORT, 'CHECK constraint failed: taskrow_after_ids_is_a_json_array_of_ids_within_1_mib')
    END;
END;

-- After sqlite_sequence is reset an id can have history from an earlier task. Each ended attempt
-- overwrites its row, so only the rows of attempts that have not ended, or that are the task's own
-- row, can be stale.
DROP VIEW taskrow_attempt;
CREATE VIEW taskrow_attempt AS
    SELECT h.task_id, h.attempt, h.runner, h.started_at, h.finished_at, h.outcome, h.error, h.log, h.result
    FROM taskrow_history h JOIN taskrow t ON t.id = h.task_id
    WHERE h.attempt <= t.attempts - CASE WHEN t.claim IS NULL AND t.succeeded_at IS NULL THEN 0 ELSE 1 END
    UNION ALL
    SELECT id, attempts, runner, started_at, succeeded_at, 'succeeded', NULL, NULL, exec_result
    FROM taskrow WHERE succeeded_at IS NOT NULL;

-- The request id of each replacement. task_created_at, in Unix microseconds, detects a reused id.
CREATE TABLE taskrow_request (
    request_id      TEXT PRIMARY KEY,
    task_id         INTEGER NOT NULL,
    task_created_at INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX taskrow_requests_by_task ON taskrow_request (task_id);

INSERT INTO taskrow_migration (version) VALUES ('20270108000000');
