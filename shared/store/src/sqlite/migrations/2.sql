-- No large table is rewritten, and of those only `forward`, whose rows are tiny, is read. Adding a column to
-- one would make SQLite check every row of it, as it is STRICT. Three columns gain a meaning instead.
--
-- payload.body         If it is shorter than delivery.size, it is an LZ4 block.
-- delivery.holds_event 0 and 1 are format 1's. Above 1, it owns its event id, and this is a hash of the id,
--                      sub-path and query. -1 is a replay, and -2 anything else.
-- attempt.response_*   If response_headers is NULL, the response may be in the table `response`.

-- The earliest that a new forward could be claimed; NULL if none could. Storing an arrival lowers due_at to it.
ALTER TABLE destination ADD COLUMN open_at INTEGER;
-- What the clock read when its waits were last written, and when an arrival last lowered due_at.
ALTER TABLE destination ADD COLUMN scheduled_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE destination ADD COLUMN lowered_at INTEGER NOT NULL DEFAULT 0;
-- For the URL of a one-off replay: its stored forwards. The row goes with the last.
ALTER TABLE destination ADD COLUMN one_off_forwards INTEGER NOT NULL DEFAULT 0;
ALTER TABLE destination ADD COLUMN last_error TEXT;
-- When a listener last asked for work, and until when it counts as online.
ALTER TABLE destination ADD COLUMN last_seen_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE destination ADD COLUMN online_until INTEGER NOT NULL DEFAULT 0;

-- An open_at that is too early costs one needless claim, which then puts it right.
UPDATE destination SET scheduled_at = last_claim_at, lowered_at = coalesce(due_at, 0),
    open_at = iif(pull OR deleted OR iif(json_valid(settings), settings ->> 'paused', 0), NULL, 0);

UPDATE destination SET one_off_forwards = used.forwards
FROM (SELECT destination_id, count(*) AS forwards
      FROM delivery INDEXED BY delivery_copies CROSS JOIN forward ON delivery_id = delivery.id
      WHERE payload_id != delivery.id AND EXISTS (SELECT 1 FROM destination WHERE name IS NULL)
      GROUP BY destination_id) AS used
WHERE used.destination_id = destination.id AND name IS NULL;
DELETE FROM destination WHERE name IS NULL AND one_off_forwards = 0;

DROP INDEX destination_due;
CREATE INDEX destination_turn ON destination (max(due_at, last_claim_at)) WHERE due_at IS NOT NULL;
CREATE INDEX destination_one_off ON destination (endpoint_id, settings) WHERE name IS NULL;

-- Each has every column of its condition, so that reading it takes no look at the table. A damaged page
-- of the table then holds up only its own rows.
DROP INDEX forward_untried;
DROP INDEX forward_due;
DROP INDEX forward_retried;
CREATE INDEX forward_untried ON forward (destination_id, delivery_id, attempts, next_attempt_at)
    WHERE attempts = 0 AND next_attempt_at IS NOT NULL;
CREATE INDEX forward_due ON forward (destination_id, leased, next_attempt_at, delivery_id, attempts)
    WHERE attempts > 0 AND next_attempt_at IS NOT NULL;
CREATE INDEX forward_retried ON forward (destination_id, delivery_id, attempts, leased, next_attempt_at)
    WHERE attempts > 0 AND leased = 0 AND next_attempt_at IS NOT NULL;

-- Responses too large for their attempt's row. Headers and body are compressed together, with the
-- response of the attempt numbered `base`, if there is one, as the dictionary.
CREATE TABLE response (
    id INTEGER PRIMARY KEY,
    delivery_id INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    base INTEGER,
    bytes BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX response_by_attempt ON response (delivery_id, destination_id, number);

-- Only for destinations that ask for them. 'sent' is the request that a transform made. 'response' is the app's whole
-- response, on its way to a sender that waits; it is removed within two minutes.
CREATE TABLE attachment (
    delivery_id INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (delivery_id, destination_id, number, kind)
) STRICT;
CREATE INDEX attachment_response ON attachment (delivery_id) WHERE kind = 'response';

-- What outlives an event's deliveries. It takes the place of `seen`, which is read until its rows expire.
CREATE TABLE remembered_event (
    endpoint_id INTEGER NOT NULL,
    hash BLOB NOT NULL,
    received_at INTEGER NOT NULL,
    -- These four are NULL if only replays of the event have been deleted.
    owner_id INTEGER,
    owner_first_received_at INTEGER,
    owner_received_at INTEGER,
    owner_is_missed INTEGER,
    served BLOB NOT NULL, -- the destinations that accepted it, 8 bytes each
    PRIMARY KEY (endpoint_id, hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX remembered_event_by_age ON remembered_event (received_at);

-- The misses that leave their deliveries unresolved, each with its failure group.
CREATE TABLE miss (
    delivery_id INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    failure_key INTEGER NOT NULL,
    PRIMARY KEY (delivery_id, destination_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX miss_by_failure ON miss (failure_key, delivery_id);

-- A group holds no text. What it shows is read from its newest delivery, and so goes with that.
CREATE TABLE failure (
    key INTEGER PRIMARY KEY,
    endpoint_id INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    count INTEGER NOT NULL
) STRICT;
CREATE INDEX failure_by_destination ON failure (destination_id);

-- Counts over time. `start` and `width` are in minutes. With a destination, `name` is 'accepted' or a bin of
-- durations; with 0, it is an outcome.
CREATE TABLE stat (
    endpoint_id INTEGER NOT NULL,
    start INTEGER NOT NULL,
    width INTEGER NOT NULL,
    destination_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (endpoint_id, start, width, destination_id, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX stat_by_age ON stat (width, start);
CREATE INDEX stat_refused ON stat (start) WHERE name = 'refused';
INSERT INTO stat SELECT endpoint_id, minute, 1, 0, outcome, count FROM traffic;

-- Only for endpoints with expectEverySeconds.
CREATE TABLE last_event (
    endpoint_id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT;

CREATE TABLE note (
    name TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;
-- Unresolved deliveries below this id get their groups in the background.
INSERT INTO note SELECT 'ungrouped', value + 1 FROM counter
WHERE name = 'delivery' AND EXISTS (SELECT 1 FROM tally WHERE name = 'unresolved' AND count > 0);

CREATE TABLE token (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE, -- SHA-256 of its secret
    last_used_at INTEGER,
    details TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    endpoint TEXT, -- its public id, since entries outlive it
    entry TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX audit_by_endpoint ON audit (endpoint);

CREATE TABLE receiver (
    id TEXT PRIMARY KEY,
    last_seen_at INTEGER NOT NULL,
    version TEXT NOT NULL,
    settings TEXT NOT NULL -- short hashes of those that all receivers must share
) STRICT, WITHOUT ROWID;

-- The latest changes, for event streams and waits.
DROP TABLE change;
CREATE TABLE notice (
    id INTEGER PRIMARY KEY,
    endpoint_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    deliveries BLOB NOT NULL -- 8 bytes each
) STRICT;

-- Each endpoint's newest notice that is no longer kept, so that only its own readers have to reload.
CREATE TABLE lost_notice (
    endpoint_id INTEGER PRIMARY KEY,
    notice_id INTEGER NOT NULL
) STRICT;

-- Deliveries by event id, from this format on. `key` is a hash of the endpoint and the id, and `role` is
-- their holds_event. It lacks the owners that are newer than the counter 'indexed'.
CREATE TABLE event_index (
    key INTEGER NOT NULL,
    role INTEGER NOT NULL,
    delivery_id INTEGER NOT NULL,
    PRIMARY KEY (key, role, delivery_id)
) STRICT, WITHOUT ROWID;
INSERT INTO counter SELECT 'indexed', value FROM counter WHERE name = 'delivery';

-- The old index keeps format 1's deliveries, and takes no new ones. All its rows meet the added condition,
-- so only its definition changes. Building it anew would take longer than a restart may.
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = sql || ' AND holds_event BETWEEN 0 AND 1' WHERE name = 'delivery_by_event';
PRAGMA writable_schema = RESET;
