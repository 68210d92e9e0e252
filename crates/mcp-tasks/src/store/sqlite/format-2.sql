-- The tool that a worker needs to take the task. It is empty in a task from format 1, until that is queued again.
ALTER TABLE tasks ADD tool TEXT NOT NULL DEFAULT '';
ALTER TABLE tasks ADD bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD silent_claims INTEGER NOT NULL DEFAULT 0;
-- A deferred task is queued, but stays out of the queue until its owner has a place for it.
ALTER TABLE tasks ADD deferred INTEGER NOT NULL DEFAULT 0;

UPDATE tasks SET bytes = 256 + octet_length(state)
    + coalesce((SELECT octet_length(call) FROM calls WHERE number = tasks.number), 0)
    + coalesce((SELECT sum(octet_length(key) + octet_length(value)) FROM steps WHERE number = tasks.number), 0);

CREATE INDEX queued_tasks ON tasks (tool, bytes > 65536, at) WHERE phase = 'queued' AND NOT deferred;
CREATE INDEX deferred_tasks ON tasks (owner, at) WHERE deferred;
CREATE INDEX evictable_tasks ON tasks (owner, at) WHERE phase = 'ended' OR (phase = 'waiting' AND owner IS NULL);

-- What each owner holds, and how many of its tasks may be at work. Tasks without an owner are under the empty name.
CREATE TABLE accounts (
    owner TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL,
    deferred INTEGER NOT NULL DEFAULT 0,
    places INTEGER NOT NULL DEFAULT 9223372036854775807
) STRICT, WITHOUT ROWID;
INSERT INTO accounts (owner, bytes) SELECT coalesce(owner, ''), sum(bytes) FROM tasks GROUP BY 1;

-- The tools that have tasks at work, and when a worker last served each or a task of it was queued.
CREATE TABLE tools (tool TEXT PRIMARY KEY, served INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO tools SELECT '', at FROM tasks WHERE phase IN ('queued', 'running') LIMIT 1;

CREATE TRIGGER task_charged AFTER INSERT ON tasks BEGIN
    INSERT INTO accounts (owner, bytes) VALUES (coalesce(new.owner, ''), new.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
    INSERT INTO tools SELECT new.tool, new.at WHERE new.phase = 'queued' ON CONFLICT DO UPDATE SET served = new.at;
END;

CREATE TRIGGER task_resized AFTER UPDATE OF bytes ON tasks WHEN new.bytes != old.bytes BEGIN
    UPDATE accounts SET bytes = bytes + new.bytes - old.bytes WHERE owner = coalesce(old.owner, '');
END;

CREATE TRIGGER task_refunded AFTER DELETE ON tasks BEGIN
    UPDATE accounts SET bytes = bytes - old.bytes WHERE owner = coalesce(old.owner, '');
    DELETE FROM accounts WHERE owner = coalesce(old.owner, '') AND bytes = 0;
END;

CREATE TRIGGER task_queued AFTER UPDATE OF at ON tasks WHEN new.phase = 'queued' BEGIN
    INSERT INTO tools VALUES (new.tool, new.at) ON CONFLICT DO UPDATE SET served = new.at;
END;

CREATE TRIGGER task_deferred AFTER UPDATE OF deferred ON tasks WHEN new.deferred != old.deferred BEGIN
    UPDATE queue SET length = length - new.deferred + old.deferred;
    UPDATE accounts SET deferred = deferred + new.deferred - old.deferred WHERE owner = old.owner;
END;
