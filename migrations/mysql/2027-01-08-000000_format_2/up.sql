-- Every step can be repeated after an interruption. MySQL has no ADD COLUMN IF NOT EXISTS, so those
-- statements are prepared conditionally. docs/architecture.md explains each private column.

-- A trigger would need more privileges than the tables do. So the immutable columns are compared with
-- what they were at the INSERT. Existing rows get key_salt 0, which keeps their idempotency keys.
SET @taskrow_statement = IF(EXISTS (
    SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'taskrow' AND column_name = 'key_salt'
), 'DO 0', 'ALTER TABLE taskrow
    ADD COLUMN key_salt            BIGINT DEFAULT 0,
    ADD COLUMN cancelled_by_parent TINYINT,
    ADD COLUMN inserted_run_at     BIGINT DEFAULT (CASE WHEN meant_at IS NOT NULL THEN UNIX_TIMESTAMP(run_at) * 1000000 END),
    ADD COLUMN inserted_delay_ms   BIGINT DEFAULT (delay_ms + 0),
    ADD COLUMN serial_key_crc      BIGINT DEFAULT (CRC32(serial_key)),
    ADD COLUMN after_ids_crc       BIGINT DEFAULT (CRC32(after_ids)),
    ADD CONSTRAINT taskrow_delay_ms_is_immutable_so_update_run_at CHECK (inserted_delay_ms <=> delay_ms),
    ADD CONSTRAINT taskrow_serial_key_is_immutable CHECK (serial_key_crc <=> CRC32(serial_key)),
    ADD CONSTRAINT taskrow_after_ids_is_immutable CHECK (after_ids_crc <=> CRC32(after_ids))');
PREPARE taskrow_statement FROM @taskrow_statement;
EXECUTE taskrow_statement;

-- run_at and delay_ms are both lower bounds. A row that already has its delay, or has run, is being
-- restored or copied.
ALTER TABLE taskrow
    ALTER COLUMN key_salt SET DEFAULT NULL,
    ALTER COLUMN meant_at SET DEFAULT (CASE
        WHEN run_at IN (NOW(6), FROM_UNIXTIME(
            (TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6)) + IFNULL(delay_ms, 0) * 1000) * 0.000001))
        OR (delay_ms > 0 AND status = 'pending' AND started_at IS NULL
            AND UNIX_TIMESTAMP(run_at) * 1000000
                < TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6)) + delay_ms * 1000
            AND NOT (UNIX_TIMESTAMP(run_at) <=> UNIX_TIMESTAMP(created_at) + delay_ms * 0.001))
        THEN NULLIF(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6)) + IFNULL(delay_ms, 0) * 1000,
            UNIX_TIMESTAMP(run_at) * 1000000)
    END);

-- last_error alone may be left over from before a retry, so the parent must have ended first.
UPDATE taskrow_wait w
    JOIN taskrow task ON task.id = w.task_id
    JOIN taskrow parent ON parent.id = w.parent_id
SET task.cancelled_by_parent = 1
WHERE task.mark = 4 AND parent.mark IN (3, 4) AND parent.finished_at <= task.finished_at
    AND task.last_error LIKE CONCAT('task ', parent.id, ' in after_ids %');

SET @taskrow_statement = IF(EXISTS (
    SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'taskrow_runner' AND column_name = 'aliases'
), 'DO 0', 'ALTER TABLE taskrow_runner ADD COLUMN aliases MEDIUMTEXT');
PREPARE taskrow_statement FROM @taskrow_statement;
EXECUTE taskrow_statement;
DEALLOCATE PREPARE taskrow_statement;

-- After TRUNCATE an id can have history from an earlier task. Each ended attempt overwrites its row,
-- so only the rows of attempts that have not ended, or that are the task's own row, can be stale.
CREATE OR REPLACE VIEW taskrow_attempt AS
    SELECT h.task_id, h.attempt, h.runner, h.started_at, h.finished_at, h.outcome, h.error, h.log, h.result
    FROM taskrow_history h JOIN taskrow t ON t.id = h.task_id
    WHERE h.attempt <= t.attempts - CASE WHEN t.claim IS NULL AND t.succeeded_at IS NULL THEN 0 ELSE 1 END
    UNION ALL
    SELECT id, attempts, runner, started_at, succeeded_at, 'succeeded', NULL, NULL, exec_result
    FROM taskrow WHERE succeeded_at IS NOT NULL;

-- The request id of each replacement. task_created_at, in Unix microseconds, detects a reused id.
CREATE TABLE IF NOT EXISTS taskrow_request (
    request_id      VARCHAR(256) NOT NULL PRIMARY KEY,
    task_id         BIGINT NOT NULL,
    task_created_at BIGINT,
    INDEX taskrow_requests_by_task (task_id)
) ENGINE = InnoDB CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

INSERT INTO taskrow_migration (version) VALUES ('20270108000000') ON DUPLICATE KEY UPDATE version = version;
