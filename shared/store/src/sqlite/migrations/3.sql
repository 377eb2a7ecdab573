-- remembered_event.owner_is_missed now says whether a repeat may go to the destinations that are not in `served`.

-- A refused request that carries its provider's signature names a provider, and its retention starts after 30 days.
UPDATE delivery INDEXED BY delivery_refused SET provider = 'unknown', finished_at = received_at + 30 * 86400000
WHERE refused AND reason IN ('verification_failed', 'key_unavailable') AND verification != 'missing_signature';

-- Set only for a miss that autoReplay may send again, so the dead letters that are here already are left alone.
ALTER TABLE miss ADD COLUMN missed_at INTEGER;
CREATE INDEX miss_replayable ON miss (failure_key, delivery_id, missed_at) WHERE missed_at IS NOT NULL;

-- How far autoReplay has come with a group: when its next probe is due, how many it has had, the delivery of the latest,
-- and, once one is accepted, the last delivery to replay. 0 stands for none.
ALTER TABLE failure ADD COLUMN next_probe_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE failure ADD COLUMN probes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE failure ADD COLUMN probed_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE failure ADD COLUMN replay_until_id INTEGER NOT NULL DEFAULT 0;

UPDATE note SET name = 'alerts-2' WHERE name = 'alerts';

-- `stat` has the same counts.
DROP TABLE traffic;

-- Format 1's deliveries join `event_index`. An owner keeps the role 1, which says nothing of its URL: reading a million
-- requests for theirs would take longer than a restart may.
INSERT OR IGNORE INTO event_index
SELECT event_key(endpoint_id, event_id), CASE WHEN holds_event = 1 THEN 1 WHEN replay_of IS NULL THEN -2 ELSE -1 END, id
FROM delivery INDEXED BY delivery_by_event WHERE event_id IS NOT NULL AND holds_event BETWEEN 0 AND 1 ORDER BY 1;
CREATE TEMP TABLE not_owner AS
SELECT id FROM delivery INDEXED BY delivery_by_event WHERE event_id IS NOT NULL AND holds_event BETWEEN 0 AND 1 AND NOT holds_event;
DROP INDEX delivery_by_event;
UPDATE delivery SET holds_event = iif(replay_of IS NULL, -2, -1) WHERE id IN not_owner;
DROP TABLE not_owner;

-- Format 1 kept no URL beside the id of a deleted delivery, so its key is the id, and it counts at any URL.
INSERT INTO remembered_event
SELECT endpoint_id, CAST('id:' || event_id AS BLOB), seen_at, delivery_id, seen_at, seen_at, status IN ('failed', 'dead'), x''
FROM seen;
DROP TABLE seen;

-- Why a forward was skipped or dismissed. A skipped one has the status 'delivered', which earlier releases can read.
ALTER TABLE forward ADD COLUMN reason TEXT;

-- A pending forward's place in line, at a destination that orders by subject, takes turns, delays or debounces.
-- It holds hashes and times, and no text of a payload.
CREATE TABLE place (
    destination_id INTEGER NOT NULL,
    delivery_id INTEGER NOT NULL,
    state INTEGER NOT NULL, -- 0 sending, 1 retrying, 2 ready, 3 timed, 4 blocked
    blocked INTEGER NOT NULL, -- repeats state = 4, so that other changes of state leave place_lane's pages alone
    due_at INTEGER NOT NULL,
    lane INTEGER,
    position INTEGER NOT NULL,
    burst INTEGER,
    burst_began_at INTEGER NOT NULL,
    account INTEGER,
    turn INTEGER,
    PRIMARY KEY (destination_id, delivery_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX place_ready ON place (destination_id, turn, delivery_id) WHERE state = 2;
CREATE INDEX place_timed ON place (destination_id, due_at) WHERE state = 3;
CREATE INDEX place_lane ON place (destination_id, lane, blocked, position, delivery_id) WHERE lane IS NOT NULL;
CREATE INDEX place_burst ON place (destination_id, burst) WHERE burst IS NOT NULL;
CREATE INDEX place_account ON place (destination_id, account, turn) WHERE state = 2 AND account IS NOT NULL;
-- 0 if it has no places. The other values are those of `Lining`.
ALTER TABLE destination ADD COLUMN lining INTEGER NOT NULL DEFAULT 0;

-- The batch that it is an item of.
ALTER TABLE delivery ADD COLUMN split_of INTEGER;

-- A receiver's spool, as of that receiver's last heartbeat.
CREATE TABLE spool (
    id TEXT PRIMARY KEY,
    receiver_id TEXT NOT NULL DEFAULT '',
    seen_at INTEGER NOT NULL DEFAULT 0,
    waiting INTEGER NOT NULL DEFAULT 0,
    set_aside INTEGER NOT NULL DEFAULT 0, -- among those that wait
    -- The last of its requests that was stored here. It is written in the same transaction.
    stored_number INTEGER NOT NULL DEFAULT 0,
    stored_ticket INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- One for each endpoint that catches up with its provider. `CatchUp` describes the columns.
CREATE TABLE catch_up (
    endpoint_id INTEGER PRIMARY KEY,
    set_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    holder INTEGER NOT NULL DEFAULT 0,
    lease_until INTEGER NOT NULL DEFAULT 0,
    listed_until INTEGER NOT NULL DEFAULT 0,
    has_listed_all INTEGER NOT NULL DEFAULT 0,
    failing_since INTEGER,
    last_at INTEGER,
    recovered INTEGER NOT NULL DEFAULT 0,
    given_up INTEGER NOT NULL DEFAULT 0,
    error TEXT
) STRICT;

-- An event that its provider has sent, and that has not arrived. It holds ids, and nothing of a payload.
CREATE TABLE missing_event (
    endpoint_id INTEGER NOT NULL,
    hash BLOB NOT NULL,
    event_id TEXT NOT NULL,
    hook_id TEXT NOT NULL,
    reference TEXT NOT NULL, -- by which the provider is asked for it
    position INTEGER NOT NULL, -- when it was sent, in microseconds, a little less where that keeps the provider's order
    asks INTEGER NOT NULL,
    asked_at INTEGER,
    PRIMARY KEY (endpoint_id, hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX missing_in_order ON missing_event (endpoint_id, position);
CREATE INDEX missing_asked ON missing_event (asked_at) WHERE asked_at IS NOT NULL;

-- JSON: how many attempts it allows each origin at once.
ALTER TABLE forwarder ADD COLUMN limits TEXT NOT NULL DEFAULT '';
