//! The memory for request bodies, and each endpoint's share of it.

use std::collections::HashMap;
use std::sync::Arc;

use hookshelf_core::model::EndpointId;
use parking_lot::Mutex;

/// For all bodies together.
pub(crate) const BUDGET_BYTES: usize = 256 << 20;
/// What a request counts for besides its own bytes: its connection's buffers, and its place in the writer's queue.
pub(crate) const BYTES_PER_REQUEST: usize = 16 << 10;

/// Whose share a request counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    Endpoint(EndpointId),
    Admin,
    /// Anyone can ask to sign in, so that must not use up the admin's share.
    SignIn,
}

#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<Mutex<Usage>>);

#[derive(Default)]
struct Usage {
    total: usize,
    by_account: HashMap<Account, usize>,
}

/// Memory that counts against the budget until this is dropped.
pub(crate) struct Reservation {
    budget: Budget,
    account: Account,
    bytes: usize,
}

impl Budget {
    /// It starts empty.
    pub(crate) fn reservation(&self, account: Account) -> Reservation {
        Reservation { budget: self.clone(), account, bytes: 0 }
    }
}

impl Reservation {
    /// Reserves more bytes, or returns false if there is no room. An account may grow only while it holds less than is
    /// still free. So one account alone gets half the budget, two get a third each, and room is always left for
    /// another.
    pub(crate) fn grow(&mut self, bytes: usize) -> bool {
        let mut usage = self.budget.0.lock();
        let (free, held) =
            (BUDGET_BYTES - usage.total, usage.by_account.get(&self.account).copied().unwrap_or(0));
        let has_room = held < free && bytes <= free;
        if has_room {
            usage.total += bytes;
            usage.by_account.insert(self.account, held + bytes);
            self.bytes += bytes;
        }
        has_room
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut usage = self.budget.0.lock();
        usage.total -= self.bytes;
        match usage.by_account.get_mut(&self.account) {
            Some(held) if *held > self.bytes => *held -= self.bytes,
            _ => drop(usage.by_account.remove(&self.account)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn greedy(budget: &Budget) -> Reservation {
        let mut reservation = budget.reservation(Account::Endpoint(EndpointId::random().unwrap()));
        while reservation.grow(1 << 16) {}
        reservation
    }

    #[test]
    fn each_that_takes_all_it_can_leaves_as_much_again() {
        let budget = Budget::default();
        let hogs = [(); 4].map(|()| greedy(&budget));
        assert_eq!(hogs.each_ref().map(|hog| hog.bytes >> 20), [128, 64, 32, 16]);
        drop(hogs);
        assert_eq!(greedy(&budget).bytes >> 20, 128);
        assert!(budget.0.lock().by_account.is_empty());
    }
}
