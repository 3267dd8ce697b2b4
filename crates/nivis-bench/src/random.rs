//! ObjectId, UUID and ULID beside the crates that make them.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use nivis::{ObjectId, Ulid, Uuid};

use crate::measure::{compare, cpu_ns_per_call, scaled};

const ROUNDS: u64 = 41;

pub fn bursts() {
    let calls = scaled(500_000);
    compare(
        "ObjectId, UUID and ULID as values, in bursts, one thread",
        "ns",
        ROUNDS,
        &mut [
            ("bson", &mut || cpu_ns_per_call(calls, bson::oid::ObjectId::new)),
            ("nivis objectid", &mut || cpu_ns_per_call(calls, ObjectId::generate)),
            ("uuid now_v7", &mut || cpu_ns_per_call(calls, uuid::Uuid::now_v7)),
            ("nivis uuid7", &mut || cpu_ns_per_call(calls, Uuid::v7)),
            ("ulid", &mut || cpu_ns_per_call(calls, ulid::Ulid::generate)),
            ("nivis ulid", &mut || cpu_ns_per_call(calls, Ulid::generate)),
            ("uuid new_v4", &mut || cpu_ns_per_call(calls, uuid::Uuid::new_v4)),
            ("nivis uuid4", &mut || cpu_ns_per_call(calls, Uuid::v4)),
        ],
    )
    .ratio("bson", "nivis objectid", ">= 2")
    .ratio("uuid now_v7", "nivis uuid7", ">= 2")
    .ratio("ulid", "nivis ulid", ">= 2")
    .ratio("uuid new_v4", "nivis uuid4", "");
}

/// How many of 1,000 IDs are made by both a process and the child that it has just forked.
#[allow(unsafe_code, reason = "the standard library cannot fork")]
fn repeats_after_fork<T: ToString>(make: fn() -> T) -> f64 {
    let thousand = || (0..1000).map(|_| make().to_string() + "\n").collect::<String>();
    // The first ID sets up the state that the child inherits.
    make();
    let (mut from_child, mut to_parent) = io::pipe().unwrap();
    // SAFETY: no other thread makes these IDs, and the child only makes some, writes them and exits.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork: {}", io::Error::last_os_error());
    let ours = thousand();
    if child == 0 {
        let failed = to_parent.write_all(ours.as_bytes()).is_err();
        // SAFETY: this ends the child without running the destructors of its parent's values.
        unsafe { libc::_exit(failed.into()) }
    }
    drop(to_parent);
    let mut theirs = String::new();
    from_child.read_to_string(&mut theirs).unwrap();
    // SAFETY: a null pointer asks for no exit status.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    assert_eq!(theirs.len(), ours.len());
    let ours: HashSet<_> = ours.lines().collect();
    theirs.lines().filter(|id| ours.contains(id)).count() as f64
}

pub fn forks() {
    compare(
        "IDs that a process and its forked child both make, of the next 1,000 in each",
        "IDs",
        ROUNDS,
        &mut [
            ("bson", &mut || repeats_after_fork(bson::oid::ObjectId::new)),
            ("nivis objectid", &mut || repeats_after_fork(ObjectId::generate)),
            ("uuid now_v7", &mut || repeats_after_fork(uuid::Uuid::now_v7)),
            ("nivis uuid7", &mut || repeats_after_fork(Uuid::v7)),
            ("ulid", &mut || repeats_after_fork(ulid::Ulid::generate)),
            ("nivis ulid", &mut || repeats_after_fork(Ulid::generate)),
            ("uuid new_v4", &mut || repeats_after_fork(uuid::Uuid::new_v4)),
            ("nivis uuid4", &mut || repeats_after_fork(Uuid::v4)),
        ],
    );
}

/// Only this crate depends on bson, uuid and ulid, so the tests that they can read the IDs of nivis
/// are here too.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bson_crate_reads_object_ids() {
        for ours in (0..1000).map(|_| ObjectId::generate()) {
            let theirs = bson::oid::ObjectId::parse_str(ours.to_string()).unwrap();
            assert_eq!((theirs.bytes(), theirs.to_hex()), (ours.to_bytes(), ours.to_string()));
            assert_eq!(theirs.timestamp().timestamp_millis(), ours.time().0);
        }
        let (theirs, ours) = (bson::oid::ObjectId::new(), ObjectId::generate());
        assert!((ours.time().0 - theirs.timestamp().timestamp_millis()).abs() < 60_000);
    }

    #[test]
    fn the_uuid_crate_reads_both_versions() {
        for (version, ours) in (0..1000).flat_map(|_| [(4, Uuid::v4()), (7, Uuid::v7())]) {
            let theirs = uuid::Uuid::from_bytes(ours.to_bytes());
            assert_eq!((theirs.get_version_num(), theirs.to_string()), (version, ours.to_string()));
            assert_eq!(theirs.get_variant(), uuid::Variant::RFC4122);
            let time = theirs.get_timestamp().map(|time| time.to_unix());
            let ms = time.map(|(seconds, ns)| seconds as i64 * 1000 + i64::from(ns) / 1_000_000);
            assert_eq!(ms, ours.time().map(|time| time.0));
        }
    }

    #[test]
    fn the_ulid_crate_reads_ulids() {
        for ours in (0..1000).map(|_| Ulid::generate()) {
            let theirs = ulid::Ulid::from_string(&ours.to_string()).unwrap();
            assert_eq!(
                (theirs.to_bytes(), theirs.to_string()),
                (ours.to_bytes(), ours.to_string())
            );
            assert_eq!(theirs.timestamp_ms() as i64, ours.time().0);
        }
    }
}
