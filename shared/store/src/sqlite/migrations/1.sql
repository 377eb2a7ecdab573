-- Times are milliseconds since the Unix epoch.

-- Values that only go up.
CREATE TABLE counter (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE endpoint (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    public_id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    revision INTEGER NOT NULL DEFAULT 1,
    -- 'live'; 'deleted' while its rows are being removed; then 'purged'.
    state TEXT NOT NULL DEFAULT 'live',
    settings TEXT NOT NULL -- JSON
) STRICT;
CREATE UNIQUE INDEX endpoint_live ON endpoint (public_id) WHERE state = 'live';
CREATE INDEX endpoint_deleted ON endpoint (id) WHERE state = 'deleted';

CREATE TABLE destination (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    endpoint_id INTEGER NOT NULL,
    name TEXT, -- NULL for the URL of a one-off replay
    pull INTEGER NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0,
    pending INTEGER NOT NULL DEFAULT 0,
    -- When a claim could next take one of its forwards. Claims look here, never at the backlog.
    due_at INTEGER,
    last_claim_at INTEGER NOT NULL DEFAULT 0,
    faults INTEGER NOT NULL DEFAULT 0,
    next_probe_at INTEGER NOT NULL DEFAULT 0,
    last_start INTEGER NOT NULL DEFAULT 0, -- microseconds
    recent INTEGER NOT NULL DEFAULT 1, -- a 1, then a bit for each recent attempt
    settings TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX destination_by_endpoint ON destination (endpoint_id, deleted, name);
CREATE INDEX destination_due ON destination (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX destination_pulled ON destination (id) WHERE pull;
CREATE INDEX destination_abandoned ON destination (id) WHERE deleted AND pending > 0;

-- Never updated. It has the id of the delivery that brought it; replays share it.
CREATE TABLE payload (
    id INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    target TEXT NOT NULL,
    content_type TEXT,
    remote_address TEXT,
    headers BLOB NOT NULL,
    body BLOB NOT NULL -- last, so that reading the other columns does not read it
) STRICT;

CREATE TABLE delivery (
    -- In order of commit, and never below received_at << 10.
    id INTEGER PRIMARY KEY,
    endpoint_id INTEGER NOT NULL,
    payload_id INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    size INTEGER NOT NULL,
    unverified_bytes INTEGER NOT NULL, -- what it counts for against its endpoint's cap
    status TEXT NOT NULL,
    unresolved INTEGER NOT NULL DEFAULT 0,
    -- Its sender got an error, and it has not been recovered.
    refused INTEGER NOT NULL,
    reason TEXT,
    verification TEXT NOT NULL,
    provider TEXT, -- under which it verified
    signing TEXT, -- what its replay or recovery asked for, over its destinations' setting
    event_id TEXT,
    -- Whether it took event_id, so that later ones are its duplicates.
    holds_event INTEGER NOT NULL,
    event_type TEXT,
    replay_of INTEGER,
    bulk_status TEXT, -- the status that the bulk replay which made it had asked for
    duplicate_of INTEGER,
    finished_at INTEGER -- NULL while it is unresolved or has a pending forward
) STRICT;
-- Each index costs ingest, so a plain list merges the six statuses along this one.
CREATE INDEX delivery_by_status ON delivery (endpoint_id, status);
CREATE INDEX delivery_unresolved ON delivery (endpoint_id) WHERE unresolved;
CREATE INDEX delivery_refused ON delivery (endpoint_id) WHERE refused;
CREATE INDEX delivery_by_type ON delivery (endpoint_id, event_type) WHERE event_type IS NOT NULL;
CREATE INDEX delivery_by_event ON delivery (endpoint_id, event_id, holds_event) WHERE event_id IS NOT NULL;
CREATE INDEX delivery_finished ON delivery (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX delivery_replays ON delivery (replay_of) WHERE replay_of IS NOT NULL;
CREATE INDEX delivery_duplicates ON delivery (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX delivery_copies ON delivery (payload_id) WHERE payload_id != id;
-- The few whose id does not tell their time: slow bodies, and arrivals after the clock went back.
CREATE INDEX delivery_late ON delivery (id, received_at) WHERE (id >> 10) > received_at + 1000;

-- Event ids that outlive their delivery.
CREATE TABLE seen (
    endpoint_id INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    delivery_id INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    status TEXT NOT NULL,
    PRIMARY KEY (endpoint_id, event_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX seen_by_age ON seen (seen_at);

CREATE TABLE forward (
    delivery_id INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    next_attempt_at INTEGER, -- NULL unless pending
    -- Whether the newest attempt is unsettled; next_attempt_at is then the end of its lease.
    leased INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0, -- attempts that count toward maxAttempts
    lost_in_a_row INTEGER NOT NULL DEFAULT 0,
    replayed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (delivery_id, destination_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX forward_untried ON forward (destination_id, delivery_id)
    WHERE attempts = 0 AND next_attempt_at IS NOT NULL;
CREATE INDEX forward_due ON forward (destination_id, leased, next_attempt_at)
    WHERE attempts > 0 AND next_attempt_at IS NOT NULL;
CREATE INDEX forward_retried ON forward (destination_id, delivery_id)
    WHERE attempts > 0 AND leased = 0 AND next_attempt_at IS NOT NULL;

-- Inserted by the claim, completed by the settle.
CREATE TABLE attempt (
    delivery_id INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    url TEXT NOT NULL, -- the destination's at the time, its password masked
    started_at INTEGER NOT NULL,
    duration_ms INTEGER,
    status_code INTEGER,
    error TEXT,
    response_headers BLOB,
    response_body BLOB,
    PRIMARY KEY (delivery_id, destination_id, number)
) STRICT, WITHOUT ROWID;

-- Running counts, written in the transaction that changes what they count.
CREATE TABLE tally (
    endpoint_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (endpoint_id, name)
) STRICT, WITHOUT ROWID;

-- The last hour's deliveries, counted by minute of arrival and by how they stand now.
CREATE TABLE traffic (
    minute INTEGER NOT NULL,
    endpoint_id INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (minute, endpoint_id, outcome)
) STRICT, WITHOUT ROWID;

-- Counters and histograms for metrics.
CREATE TABLE total (
    name TEXT NOT NULL,
    bucket INTEGER NOT NULL,
    value INTEGER NOT NULL,
    PRIMARY KEY (name, bucket)
) STRICT, WITHOUT ROWID;

CREATE TABLE forwarder (
    id TEXT PRIMARY KEY,
    last_seen_at INTEGER NOT NULL,
    in_flight INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One row, written to see whether writing works.
CREATE TABLE probe (
    id INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE session (
    hash BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The latest changes, for event streams. Arrivals need no row: delivery ids are in order.
CREATE TABLE change (
    id INTEGER PRIMARY KEY,
    endpoint_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    delivery_id INTEGER
) STRICT;
