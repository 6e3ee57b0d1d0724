//! The store's own promises, on whichever database the tests run.

use std::collections::BTreeSet;

use shapewatch::drift::ToolKey;
use shapewatch::incident::{Event, EventKind};
use shapewatch::shape::time::{DAY, MINUTE, Timestamp};
use shapewatch::store::tools::{self, Part};
use shapewatch::store::{Db, events, journal};

use crate::support::Folder;

const NOW: Timestamp = Timestamp::from_secs(1_800_000_000);

async fn check(work: fn(&mut dyn Db) -> anyhow::Result<()>) {
    let folder = Folder::new();
    folder.store().await.write(work).await.unwrap();
}

#[tokio::test]
async fn a_failed_transaction_leaves_nothing_and_the_secret_lasts() {
    let folder = Folder::new();
    let store = folder.store().await;
    let failed = store.write(|db| {
        journal::claim(db, [1; 16], NOW)?;
        db.execute("SELECT nothing_like_this", &[])
    });
    assert!(failed.await.is_err());
    let first_time = store.write(|db| journal::claim(db, [1; 16], NOW));
    assert!(first_time.await.unwrap());

    let secret = |store: shapewatch::store::Store| {
        tokio::task::spawn_blocking(move || store.secret().unwrap())
    };
    let first = secret(store).await.unwrap();
    assert_eq!(first, secret(folder.store().await).await.unwrap());
    assert_ne!(first, secret(Folder::new().store().await).await.unwrap());
}

#[tokio::test]
async fn a_batch_key_holds_for_an_hour() {
    check(|db| {
        assert!(journal::claim(db, [7; 16], NOW)?);
        journal::expire_batches(db, NOW + 59 * MINUTE)?;
        assert!(!journal::claim(db, [7; 16], NOW)?);
        journal::expire_batches(db, NOW + 61 * MINUTE)?;
        assert!(journal::claim(db, [7; 16], NOW)?);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_journal_row_that_appears_late_is_read_and_not_deleted() {
    check(|db| {
        for byte in 1..=4 {
            journal::append(db, vec![byte])?;
        }
        let mut seen = BTreeSet::from([1, 3]);
        journal::delete(db, &seen)?;
        let mut read = Vec::new();
        for _ in 0..2 {
            journal::read_new(db, &mut seen, |_, _, delta| {
                read.extend(delta.to_vec());
                Ok(true)
            })?;
        }
        assert_eq!(read, [2, 4]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn only_the_latest_generation_can_be_advanced() {
    check(|db| {
        let key = ToolKey::new("lookup", "production");
        assert!(tools::advance(db, 0)?);
        assert!(!tools::advance(db, 0)?);
        tools::save(db, &key, Part::History, Some(vec![1]))?;
        tools::save(db, &key, Part::Record, Some(vec![2]))?;
        assert!(tools::advance(db, 1)?);
        tools::save(db, &key, Part::Record, None)?;
        assert_eq!(tools::list(db)?[&key], 2);
        assert_eq!(tools::load(db, &key, Part::History)?, Some(vec![1]));
        assert_eq!(tools::load(db, &key, Part::Record)?, None);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn events_are_kept_for_a_month_after_their_resolution() {
    check(|db| {
        let event = |id: &str, sequence, event| Event {
            id: id.into(),
            sequence,
            event,
            at: NOW,
            ..Event::default()
        };
        events::append(db, &event("open", 1, EventKind::Opened))?;
        events::append(db, &event("ended", 1, EventKind::Opened))?;
        events::append(db, &event("ended", 2, EventKind::Resolved))?;
        events::expire(db, NOW + 29 * DAY)?;
        assert_eq!(events::of_incident(db, "ended")?.len(), 2);
        assert_eq!(events::resolved(db, 10)?.len(), 1);
        events::expire(db, NOW + 31 * DAY)?;
        assert_eq!(events::of_incident(db, "ended")?.len(), 0);
        assert_eq!(events::of_incident(db, "open")?.len(), 1);
        Ok(())
    })
    .await;
}
