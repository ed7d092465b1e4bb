-- The view and the delay trigger stay: they use only the columns of format 1.
DROP TABLE taskrow_request;
DROP FUNCTION taskrow_check_id, taskrow_reject_update CASCADE;
ALTER TABLE taskrow_runner DROP COLUMN aliases;
ALTER TABLE taskrow DROP COLUMN key_salt, DROP COLUMN replace_count, DROP COLUMN cancelled_by_parent;
DELETE FROM taskrow_migration WHERE version = '20270108000000';
