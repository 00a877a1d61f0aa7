//! The simulator can fail: each planted fault is caught by generated stories, as the broken promise that it is.

use dirmesh_tests::simulator::{Broken, Saboteur, Story, report, shrink};

fn caught(saboteur: Saboteur, broken: Broken) -> Story {
    let mut stories = (0..500).map(|seed| Story { saboteur: Some(saboteur), ..Story::from_seed(seed) });
    let story = stories.find(|story| story.play().is_err_and(|failure| failure.broken == broken));
    let story = story.unwrap_or_else(|| panic!("{saboteur:?} was never caught as {broken:?}"));
    assert!(Story { saboteur: None, ..story.clone() }.play().is_ok(), "seed {} fails by itself", story.seed);
    story
}

#[test]
fn its_10653_is_caught_though_digests_would_mend_it_and_shrinks_to_a_short_story() {
    let short = shrink(&caught(Saboteur::Its10653, Broken::Masked));
    let told = report(&short);
    assert!(short.events.len() <= 8 && told.contains("deletes cn=") && told.contains("A digest had to"), "{told}");
}

#[test]
fn a_cookie_inferred_from_changes_is_caught() {
    caught(Saboteur::CookieFromChanges, Broken::Masked);
}

#[test]
fn a_checkpoint_that_runs_ahead_is_caught() {
    caught(Saboteur::EagerCheckpoint, Broken::Masked);
}

#[test]
fn a_link_that_is_live_early_is_caught() {
    caught(Saboteur::CaughtUpEarly, Broken::LiveEarly);
}

#[test]
fn tombstones_that_do_not_travel_are_caught() {
    caught(Saboteur::NoTombstones, Broken::Revived);
}

#[test]
fn trusting_equal_cookies_is_caught() {
    caught(Saboteur::NoRepairs, Broken::LiveEarly);
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    caught(Saboteur::AckBeforeSync, Broken::Lost);
}

#[test]
fn heeding_an_old_connection_is_caught() {
    caught(Saboteur::OneEpoch, Broken::OldEpoch);
}
