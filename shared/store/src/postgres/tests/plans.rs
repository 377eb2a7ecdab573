//! Statements are planned once, often while the tables are still empty. No plan may read more as they fill.

use hookshelf_process::clock;

use super::super::connection::{Connection, PATIENCE};
use super::super::{Postgres, PostgresRows};
use crate::tests::fixture::*;

const STORED: usize = 3000;

/// A little of everything that a relay does all day.
fn usual_work(txn: &mut Txn<'_>, arrival: &Arrival) -> Result<()> {
    let Recorded::Stored { id, .. } = record(txn, arrival, &SETTINGS)? else { panic!() };
    record(txn, arrival, &SETTINGS)?;
    for claim in txn.claim(&Slots::new(10), LEASE)? {
        let verdict = if claim.lease.delivery.0 % 2 == 0 { Verdict::Delivered } else { Verdict::Failed };
        txn.settle(claim.lease, &outcome(verdict), 1.0)?;
    }
    txn.stored_delivery(id)?;
    txn.failures(None, clock::now())?;
    txn.plan_alerts(1, txn.now)?;
    for endpoint in [None, Some(arrival.endpoint)] {
        let all = Filter { endpoint, ..Default::default() };
        for filter in [
            Filter { status: Some(Status::Dead), ..all.clone() },
            Filter { event_type: Some("absent".into()), ..all.clone() },
            Filter { event_id: Some("7".into()), ..all.clone() },
            Filter { unresolved: Some(true), ..all.clone() },
            Filter { refused: Some(true), until: Some(txn.now), ..all.clone() },
            all,
        ] {
            txn.list(&filter, 5)?;
        }
    }
    txn.chores(&SETTINGS, txn.now)?;
    txn.delete_delivery(id).map(drop)
}

/// Dead rows are counted as read while another test's transaction could still see them.
fn wait_for_open_transactions(connection: &Connection) {
    // Unlike `pg_stat_activity`, this lists a connection that is logging in, which holds a snapshot on PostgreSQL 14.
    let open = || {
        let sql = "SELECT virtualxid FROM pg_locks WHERE locktype = 'virtualxid' AND pid <> pg_backend_pid()";
        connection.run(PATIENCE, sql).unwrap()
    };
    // Twice, since a snapshot reaches back to the oldest transaction that was open when it was taken.
    for _ in 0..2 {
        let earlier = open();
        while open().iter().any(|id| earlier.contains(id)) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_usual_work_reads_few_rows_whenever_it_was_planned() {
    let mut store = Fixture::on_postgres();
    let (endpoint, _) = store.relay(Default::default());
    let database = Postgres::open(&store.schema.as_ref().unwrap().url).unwrap();
    let connection = database.server.connect("").unwrap();
    let rows_read = |store: &Fixture| -> usize {
        wait_for_open_transactions(&connection);
        let sql = PostgresRows::begin_write(&database, &connection, clock::now()).unwrap();
        let read = || {
            // This waits for all that was sent.
            sql.last_delivery_id().unwrap();
            let sum = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
                WHERE relnamespace = current_schema()::regnamespace";
            connection.run(PATIENCE, sum).unwrap()[0].parse::<usize>().unwrap()
        };
        let before = read();
        usual_work(
            &mut Txn::new(&sql, &crate::keys::Keyring::EMPTY, store.now),
            &store.arrival(&endpoint, Some("usual")),
        )
        .unwrap();
        let count = read() - before;
        sql.roll_back().map(|()| count).unwrap()
    };
    store.schema.as_ref().unwrap().run("VACUUM ANALYZE delivery, forward, attempt, payload");
    rows_read(&store);

    let arrivals = (0..STORED).map(|number| {
        let mut arrival = store.arrival(&endpoint, Some(&number.to_string()));
        arrival.event.kind = Some("push".into());
        PreparedArrival::new(arrival)
    });
    let arrivals: Vec<PreparedArrival> = arrivals.collect();
    store.write(|txn| txn.record_all(&Vec::from_iter(&arrivals), &SETTINGS));
    for (stage, finished) in [("planned when empty", 0), ("a backlog", 0), ("mostly finished", STORED - 100)]
    {
        let leases: Vec<Lease> =
            store.claim_into(&mut Slots::new(finished)).iter().map(|claim| claim.lease).collect();
        let delivered = outcome(Verdict::Delivered);
        store.write(|txn| {
            txn.settle_all(&Vec::from_iter(leases.iter().map(|lease| (*lease, &delivered))), || 1.0)
        });
        let count = rows_read(&store);
        let limit = 1500 + finished;
        assert!(count < limit, "{stage}: {count}");
        store.schema.as_ref().unwrap().run("ANALYZE delivery, forward, attempt, payload");
    }
    let count = rows_read(&store);
    assert!(count < 1500, "{count}");
}
