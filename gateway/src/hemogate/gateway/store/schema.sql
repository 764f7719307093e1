-- Format 1. Times are Unix seconds.

CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE inputs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,           -- a hash of kind, device and payload
    kind TEXT NOT NULL,
    device TEXT NOT NULL,
    ref TEXT NOT NULL,          -- the sample or treatment; empty if unreadable
    at REAL NOT NULL,           -- by the sender's clock; 0 if unknown
    subject TEXT,               -- the patient
    received_at REAL NOT NULL,
    outcome TEXT NOT NULL,      -- accepted, isolated or rejected
    payload BLOB NOT NULL,
    raw BLOB                    -- the analyzer's own bytes, where the payload was translated from them
);
-- Equal content has an equal ref and time, so this finds duplicates. Unlike an index on the hash alone,
-- it grows at a few places, which keeps commits small in a large store.
CREATE UNIQUE INDEX inputs_by_ref ON inputs (ref, at, id);
-- The labels that settle a review.
CREATE INDEX labels_by_ref ON inputs (ref) WHERE kind IN ('smear', 'bilirubin-reference');

CREATE TABLE results (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, since outboxes count by it
    input INTEGER,                          -- null for what follows from time alone
    kind TEXT NOT NULL,
    device TEXT NOT NULL,
    made_at REAL NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX results_by_input ON results (input);
-- A dialysis line's alarm history.
CREATE INDEX alarms_by_device ON results (device) WHERE kind = 'alarm';

-- Each destination has confirmed every result up to its position. The rest is its outbox.
CREATE TABLE outboxes (destination TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE state (
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    subject TEXT,
    touched_at REAL,
    value BLOB NOT NULL,        -- MessagePack
    UNIQUE (space, key)
);

CREATE TABLE models (
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,       -- candidate, proposed, active, retired or rolled_back
    replaced INTEGER,           -- the version that was active before this one
    created_at REAL NOT NULL,
    scores TEXT NOT NULL,       -- JSON
    meta TEXT NOT NULL,         -- JSON
    checksum TEXT NOT NULL,     -- SHA-256 of meta and arrays
    arrays BLOB NOT NULL,       -- NumPy .npz, without pickles
    report_html TEXT,
    PRIMARY KEY (name, version)
);

CREATE TABLE refits (
    name TEXT PRIMARY KEY,
    examples INTEGER NOT NULL,  -- how many there were at the latest attempt
    attempted_at REAL NOT NULL,
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL
);

-- A patient's earlier results, and erasure.
CREATE INDEX inputs_by_subject ON inputs (subject, at) WHERE subject IS NOT NULL;

-- The results that need, or needed, a person.
CREATE TABLE worklist (
    input INTEGER PRIMARY KEY,
    queue INTEGER,              -- 0 critical, 1 hold, 2 review; null once nothing is left to do
    critical INTEGER NOT NULL,
    decision INTEGER,           -- 1 hold, 2 review
    acknowledged_by TEXT,
    acknowledged_at REAL,
    acknowledged_note TEXT,
    settled_by TEXT,
    settled_at REAL,
    settled_note TEXT           -- null if a label settled it
);
CREATE INDEX worklist_open ON worklist (queue) WHERE queue IS NOT NULL;

-- Each device's latest accepted input.
CREATE TABLE devices (
    kind TEXT NOT NULL,
    device TEXT NOT NULL,
    input INTEGER NOT NULL,
    received_at REAL NOT NULL,
    PRIMARY KEY (kind, device)
) WITHOUT ROWID;

CREATE TRIGGER input_removed AFTER DELETE ON inputs BEGIN
    DELETE FROM worklist WHERE input = old.seq;
    DELETE FROM devices WHERE kind = old.kind AND device = old.device AND input = old.seq;
END;

-- Rejected analyzer messages, read again by `hemogate rejected reprocess`. The gateway takes each payload
-- and deletes its row. A row without a payload says that the input is dealt with.
CREATE TABLE resubmissions (
    seq INTEGER PRIMARY KEY,
    input_id TEXT NOT NULL,
    device TEXT NOT NULL,
    payload BLOB,
    raw BLOB
);
CREATE INDEX resubmissions_waiting ON resubmissions (seq) WHERE payload IS NOT NULL;

-- Results that the LIS refused. `resend` is set by `hemogate rejected resend`.
CREATE TABLE lis_refusals (
    result INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    reason TEXT NOT NULL,
    resend INTEGER NOT NULL DEFAULT 0
);

-- Inputs that retention or erasure removed, as 63 bits of their id, so that a redelivery is still a duplicate.
CREATE TABLE forgotten (fingerprint INTEGER PRIMARY KEY);
