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
