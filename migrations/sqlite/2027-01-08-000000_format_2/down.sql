-- The view and the delay trigger stay: they use only the columns of format 1.
DROP TABLE taskrow_request;
DROP TRIGGER taskrow_reject_insert;
DROP TRIGGER taskrow_reject_update;
ALTER TABLE taskrow_runner DROP COLUMN aliases;
ALTER TABLE taskrow DROP COLUMN key_salt;
ALTER TABLE taskrow DROP COLUMN replace_count;
ALTER TABLE taskrow DROP COLUMN cancelled_by_parent;
DELETE FROM taskrow_migration WHERE version = '20270108000000';
