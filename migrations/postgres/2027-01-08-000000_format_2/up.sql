-- docs/architecture.md explains each private column. Existing rows get key_salt 0, which keeps
-- their idempotency keys; later rows get NULL until their first claim.
ALTER TABLE taskrow
    ADD COLUMN key_salt bigint DEFAULT 0,
    ADD COLUMN replace_count integer,
    ADD COLUMN cancelled_by_parent smallint;
ALTER TABLE taskrow ALTER COLUMN key_salt DROP DEFAULT;

-- last_error alone may be left over from before a retry, so the parent must have ended first.
UPDATE taskrow SET cancelled_by_parent = 1
WHERE mark = 4 AND after_ids IS NOT NULL AND EXISTS (
    SELECT 1 FROM taskrow_wait w JOIN taskrow parent ON parent.id = w.parent_id
    WHERE w.unmet = 0 AND w.task_id = taskrow.id AND parent.mark IN (3, 4) AND parent.finished_at <= taskrow.finished_at
        AND taskrow.last_error LIKE 'task ' || parent.id || ' in after_ids %'
);

ALTER TABLE taskrow_runner ADD COLUMN aliases text;

-- run_at and delay_ms are both lower bounds. A row that already has its delay, has run, or has private
-- values is being restored or copied.
CREATE OR REPLACE FUNCTION taskrow_apply_delay() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE delay interval := NEW.delay_ms * interval '1 millisecond';
BEGIN
    IF NEW.run_at = statement_timestamp() THEN
        NEW.run_at := NEW.run_at + delay;
    ELSIF NEW.delay_ms > 0 AND NEW.status = 'pending' AND NEW.started_at IS NULL
        AND NEW.run_at <> NEW.created_at + delay AND NEW.key_salt IS NULL AND NEW.replace_count IS NULL THEN
        NEW.run_at := GREATEST(NEW.run_at, statement_timestamp() + delay);
    END IF;
    NEW.replace_count := COALESCE(NEW.replace_count, 0);
    RETURN NEW;
END $$;

DROP TRIGGER taskrow_apply_delay ON taskrow;
CREATE TRIGGER taskrow_apply_delay BEFORE INSERT ON taskrow FOR EACH ROW
    WHEN (NEW.delay_ms IS NOT NULL)
    EXECUTE FUNCTION taskrow_apply_delay();

CREATE FUNCTION taskrow_reject_update() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE violated text := CASE
    WHEN NEW.replace_count IS DISTINCT FROM OLD.replace_count THEN NULL
    WHEN NEW.delay_ms IS DISTINCT FROM OLD.delay_ms THEN 'taskrow_delay_ms_is_immutable_so_update_run_at'
    WHEN NEW.serial_key IS DISTINCT FROM OLD.serial_key THEN 'taskrow_serial_key_is_immutable'
    WHEN NEW.after_ids IS DISTINCT FROM OLD.after_ids THEN 'taskrow_after_ids_is_immutable'
END;
BEGIN
    IF violated IS NULL THEN RETURN NULL; END IF;
    RAISE check_violation USING TABLE = 'taskrow', CONSTRAINT = violated,
        MESSAGE = format('new row for relation "taskrow" violates check constraint "%s"', violated);
END $$;

-- AFTER, because any BEFORE UPDATE trigger makes every claim recompute every generated column.
CREATE TRIGGER taskrow_reject_update AFTER UPDATE OF delay_ms, serial_key, after_ids ON taskrow
    FOR EACH ROW EXECUTE FUNCTION taskrow_reject_update();

-- ON CONFLICT DO NOTHING also ignores a duplicate id, which would drop the task silently when the
-- sequence is behind the table. SECURITY DEFINER, because a producer may lack SELECT.
CREATE FUNCTION taskrow_check_id() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE sequence_name text; next_id bigint;
BEGIN
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
    IF current_setting('transaction_isolation') <> 'serializable' THEN
        SELECT id INTO next_id FROM taskrow WHERE id >= NEW.id ORDER BY id LIMIT 1;
        -- The sequence is ahead, so the statement's other rows need no check.
        IF NOT FOUND THEN PERFORM set_config('taskrow.ids_checked_at', statement_timestamp()::text, true); END IF;
        IF next_id IS DISTINCT FROM NEW.id THEN RETURN NEW; END IF;
    ELSE
        -- A read would take a predicate lock on the page where all producers insert, and abort them.
        BEGIN
            INSERT INTO taskrow (id, exec_handler) VALUES (NEW.id, 'probe');
            RAISE raise_exception;
        EXCEPTION
            WHEN raise_exception THEN RETURN NEW;
            WHEN unique_violation THEN NULL;
        END;
    END IF;
    sequence_name := pg_get_serial_sequence('taskrow', 'id');
    -- An id that the statement supplied is subject to its own ON CONFLICT clause.
    BEGIN
        IF NEW.id <> currval(sequence_name) THEN RETURN NEW; END IF;
    EXCEPTION WHEN object_not_in_prerequisite_state THEN RETURN NEW;
    END;
    RAISE object_not_in_prerequisite_state USING MESSAGE = format(
        'the sequence %s is behind the table: id %s exists already; run SELECT setval(%L, MAX(id)) FROM %I.taskrow',
        sequence_name, NEW.id, sequence_name, TG_TABLE_SCHEMA);
END $$;
REVOKE EXECUTE ON FUNCTION taskrow_check_id FROM PUBLIC;

CREATE TRIGGER taskrow_check_id BEFORE INSERT ON taskrow FOR EACH ROW
    WHEN ((NEW.task_key IS NOT NULL OR NEW.request_id IS NOT NULL)
        AND current_setting('taskrow.ids_checked_at', true) IS DISTINCT FROM statement_timestamp()::text)
    EXECUTE FUNCTION taskrow_check_id();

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
CREATE TABLE taskrow_request (
    request_id      text COLLATE "C" PRIMARY KEY,
    task_id         bigint NOT NULL,
    task_created_at bigint
);
CREATE INDEX taskrow_requests_by_task ON taskrow_request (task_id);

-- Whoever could run tasks before the upgrade can do so after it, and `taskrow doctor` can read the sequence.
DO $$
DECLARE privilege record;
BEGIN
    FOR privilege IN
        SELECT privilege_type AS name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM pg_class, aclexplode(relacl) WHERE oid = 'taskrow_history'::regclass
    LOOP
        EXECUTE format('GRANT %s ON taskrow_request TO %s', privilege.name, privilege.role);
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO %s', pg_get_serial_sequence('taskrow', 'id'), privilege.role);
    END LOOP;
END $$;

INSERT INTO taskrow_migration (version) VALUES ('20270108000000');
