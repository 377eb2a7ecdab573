-- SQLite's format 3, where the changes are described. It only adds, so format 1's release can go on running beside it.
-- The slow statement comes first, so that the tables are locked only briefly.

UPDATE delivery SET provider = 'unknown', finished_at = received_at + 30 * 86400000::bigint
WHERE refused AND reason IN ('verification_failed', 'key_unavailable') AND verification != 'missing_signature';

-- That release still uses `seen` and `traffic`, so only a later format can drop them.
WITH moved AS (DELETE FROM seen RETURNING *)
INSERT INTO remembered_event
SELECT endpoint_id, 'id:'::bytea || event_id, seen_at, delivery_id, seen_at, seen_at, status IN ('failed', 'dead'), ''
FROM moved;

ALTER TABLE miss ADD COLUMN missed_at bigint;
CREATE INDEX miss_replayable ON miss ((failure_key + 0), (delivery_id + 0)) WHERE missed_at IS NOT NULL;

ALTER TABLE failure
    ADD COLUMN next_probe_at bigint NOT NULL DEFAULT 0,
    ADD COLUMN probes bigint NOT NULL DEFAULT 0,
    ADD COLUMN probed_id bigint NOT NULL DEFAULT 0,
    ADD COLUMN replay_until_id bigint NOT NULL DEFAULT 0;

-- That release starts afresh whenever its note has a kind of alert that it does not know, so each keeps its own.
INSERT INTO note SELECT 'alerts-2', text FROM note WHERE name = 'alerts';

ALTER TABLE forward ADD COLUMN reason text;

-- Each index starts with an expression of its own, by which a query chooses it.
CREATE TABLE place (
    destination_id bigint NOT NULL,
    delivery_id bigint NOT NULL,
    state bigint NOT NULL,
    blocked boolean NOT NULL,
    due_at bigint NOT NULL,
    lane bigint,
    position bigint NOT NULL,
    burst bigint,
    burst_began_at bigint NOT NULL,
    account bigint,
    turn bigint,
    PRIMARY KEY (destination_id, delivery_id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX place_ready ON place ((destination_id + 1), turn, (delivery_id + 0)) WHERE state = 2;
CREATE INDEX place_timed ON place ((destination_id + 2), due_at) WHERE state = 3;
CREATE INDEX place_lane ON place ((destination_id + 3), lane, blocked, position, (delivery_id + 0)) WHERE lane IS NOT NULL;
CREATE INDEX place_burst ON place ((destination_id + 4), burst) WHERE burst IS NOT NULL;
CREATE INDEX place_account ON place ((destination_id + 5), account, turn) WHERE state = 2 AND account IS NOT NULL;
ALTER TABLE destination ADD COLUMN lining bigint NOT NULL DEFAULT 0;

ALTER TABLE delivery ADD COLUMN split_of bigint;

CREATE TABLE spool (
    id text PRIMARY KEY,
    receiver_id text NOT NULL DEFAULT '',
    seen_at bigint NOT NULL DEFAULT 0,
    waiting bigint NOT NULL DEFAULT 0,
    set_aside bigint NOT NULL DEFAULT 0,
    stored_number bigint NOT NULL DEFAULT 0,
    stored_ticket bigint NOT NULL DEFAULT 0
);

CREATE TABLE catch_up (
    endpoint_id bigint PRIMARY KEY,
    set_at bigint NOT NULL,
    started_at bigint NOT NULL,
    holder bigint NOT NULL DEFAULT 0,
    lease_until bigint NOT NULL DEFAULT 0,
    listed_until bigint NOT NULL DEFAULT 0,
    has_listed_all boolean NOT NULL DEFAULT false,
    failing_since bigint,
    last_at bigint,
    recovered bigint NOT NULL DEFAULT 0,
    given_up bigint NOT NULL DEFAULT 0,
    error text
);

CREATE TABLE missing_event (
    endpoint_id bigint NOT NULL,
    hash bytea NOT NULL,
    event_id text NOT NULL,
    hook_id text NOT NULL,
    reference text NOT NULL,
    position bigint NOT NULL,
    asks bigint NOT NULL,
    asked_at bigint,
    PRIMARY KEY (endpoint_id, hash)
);
CREATE INDEX missing_in_order ON missing_event ((endpoint_id + 0), position);
CREATE INDEX missing_asked ON missing_event (asked_at) WHERE asked_at IS NOT NULL;

ALTER TABLE forwarder ADD COLUMN limits text NOT NULL DEFAULT '';
