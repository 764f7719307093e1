-- Format 2: the record of each tube, and its reports. The records of patients, analyzers and treatments are rows
-- of `state`. `format_2.py` fills these tables from a store of format 1.

CREATE TABLE specimens (
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,         -- of its runs
    sample_id TEXT NOT NULL,
    at REAL NOT NULL,           -- of its first run
    patient_id TEXT,
    status TEXT NOT NULL,
    queue INTEGER,              -- 0 critical, 1 hold, 2 review, 3 verify; null when nothing is left to do
    waiting_since REAL,
    labelled INTEGER NOT NULL,
    touched_at REAL NOT NULL,
    record BLOB NOT NULL        -- MessagePack: its runs and events. The other columns are copied from it.
);
CREATE INDEX specimens_by_sample ON specimens (sample_id, at);
CREATE INDEX specimens_by_patient ON specimens (patient_id, at) WHERE patient_id IS NOT NULL;
CREATE INDEX specimens_waiting ON specimens (queue, waiting_since) WHERE queue IS NOT NULL;
CREATE INDEX labels_waiting ON specimens (touched_at) WHERE status = 'waiting';

-- The tube of a run, a label or an action.
ALTER TABLE inputs ADD COLUMN specimen TEXT;
CREATE INDEX inputs_by_specimen ON inputs (specimen) WHERE specimen IS NOT NULL;
DROP INDEX labels_by_ref;
-- Only an erasure used it, and that reads the whole store anyway.
DROP INDEX inputs_by_subject;

-- The LIS's outbox: its position in `outboxes` counts these.
CREATE TABLE reports (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    specimen TEXT NOT NULL,
    version INTEGER NOT NULL,
    made_at REAL NOT NULL,
    delivered_at REAL,          -- when the LIS took it
    payload BLOB NOT NULL,      -- MessagePack
    UNIQUE (specimen, version)
);
ALTER TABLE lis_refusals RENAME COLUMN result TO report;

DROP TRIGGER input_removed;
CREATE TRIGGER input_removed AFTER DELETE ON inputs BEGIN
    DELETE FROM devices WHERE kind = old.kind AND device = old.device AND input = old.seq;
END;
