-- The view and the default of meant_at stay: they use only the columns of format 1.
DROP TABLE IF EXISTS taskrow_request;
ALTER TABLE taskrow_runner DROP COLUMN aliases;
ALTER TABLE taskrow
    DROP CONSTRAINT taskrow_delay_ms_is_immutable_so_update_run_at,
    DROP CONSTRAINT taskrow_serial_key_is_immutable,
    DROP CONSTRAINT taskrow_after_ids_is_immutable,
    DROP COLUMN key_salt, DROP COLUMN cancelled_by_parent, DROP COLUMN inserted_run_at,
    DROP COLUMN inserted_delay_ms, DROP COLUMN serial_key_crc, DROP COLUMN after_ids_crc;
DELETE FROM taskrow_migration WHERE version = '20270108000000';
