//! Running hookshelf: processes, hosts, disks and crashes.

mod backup;
mod cluster;
mod crash;
mod damage;
mod isolation;
mod limits;
mod processes;
mod restarts;
mod spool;
