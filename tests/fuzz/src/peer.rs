//! What a peer sends, decoded and then acted on.
//!
//! The first byte says which end it goes to, and whether the messages come in frames. Without them, a message can grow
//! or shrink by one mutation.

use std::time::Duration;

use replication::link::{
    self, Consumer, Decoder, Identity, Neighbours, Offer, Provider, Request, Response, Source, Timing,
};
use replication::{Bucket, Cookie, ServerId, Uuid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use storage::{Options, Store};

use crate::sample::{self, NOW_UNIX_MICROS, STORE};

const FRAMED: u8 = 1;
const TO_PROVIDER: u8 = 2;
const TO_EMPTY_NODE: u8 = 4;
const MAX_POLLS: usize = 8;

pub fn run(input: &[u8]) {
    let Some((&mode, input)) = input.split_first() else { return };
    if mode & TO_PROVIDER != 0 {
        provide(&STORE, messages(mode, input));
        return;
    }
    let responses: Vec<Response> = messages(mode, input);
    if responses.is_empty() {
        return;
    }
    let settings = sample::settings(1);
    let store = if mode & TO_EMPTY_NODE != 0 { Store::in_memory(settings) } else { STORE.fork(settings) }.unwrap();
    store
        .write_now(NOW_UNIX_MICROS, |txn| {
            txn.await_copy();
            Ok(())
        })
        .unwrap();
    let (mut consumer, mut neighbours) = (Consumer::new(0, identity(1), Timing::default()), Neighbours::default());
    let (epoch, _) = consumer.connected(&mut neighbours);
    for response in responses {
        // Even out of turn, so that the fuzzer need not keep a whole dialogue intact to reach the store.
        if let Response::Batch(batch) = &response {
            let _ = store.write_now(NOW_UNIX_MICROS, |txn| txn.receive(batch.clone()));
        }
        let _ = consumer.receive(epoch, response, Duration::ZERO, 0);
        let _ = consumer.poll(&store.snapshot().unwrap(), &mut neighbours, Duration::ZERO);
    }
    sample::use_store(&store);
}

fn messages<M: DeserializeOwned>(mode: u8, mut input: &[u8]) -> Vec<M> {
    let mut decoder = Decoder::default();
    let next = || {
        if mode & FRAMED != 0 {
            return decoder.decode(&mut input).ok()?;
        }
        let (message, rest) = postcard::take_from_bytes(input).ok()?;
        input = rest;
        Some(message)
    };
    std::iter::from_fn(next).collect()
}

fn provide(store: &Store, requests: Vec<Request>) -> Vec<Response> {
    let ((mut provider, greeting), source) = (Provider::new(identity(2), Timing::default()), store.snapshot().unwrap());
    let mut responses = vec![greeting];
    for request in requests {
        if provider.receive(request).is_err() {
            break;
        }
        responses.extend(std::iter::from_fn(|| provider.poll(&source, Duration::ZERO, 0).ok()?).take(MAX_POLLS));
    }
    responses
}

fn identity(server: u16) -> Identity {
    let (suffix, instance) = (sample::dn("o=x"), Uuid::from_u128(server.into()));
    let (suffix, suffix_key) = (suffix.text().into(), suffix.key().into());
    Identity { server: ServerId(server), instance, suffix, suffix_key, schema_fingerprint: 0 }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let other = STORE.fork(sample::settings(2)).unwrap();
    let (old, new) = (sample::dn("uid=ada,o=x"), sample::dn("uid=eve,cn=g,o=x"));
    other.write_now(NOW_UNIX_MICROS, |txn| txn.rename(&old, &new, true, Options::default())).unwrap();
    let known = STORE.snapshot().unwrap().summary().unwrap().cookie;
    let asks = [
        Request::Copy { after: None },
        Request::Pull { cookie: Cookie::default(), skip: vec![ServerId(3)] },
        Request::Pull { cookie: known, skip: Vec::new() },
        Request::Digests { group: Some(0) },
        Request::Repair(vec![(Bucket(0), Vec::new())]),
    ];
    let mut seeds = Vec::new();
    for ask in asks {
        let requests = vec![Request::Hello(identity(1)), ask];
        seeds.extend(encode(TO_PROVIDER, &requests));
        let responses = provide(&other, requests);
        seeds.extend([0, TO_EMPTY_NODE].into_iter().flat_map(|mode| encode(mode, &responses)));
    }
    seeds
}

fn encode(mode: u8, messages: &[impl Serialize]) -> [Vec<u8>; 2] {
    let (mut bare, mut framed) = (vec![mode], [vec![mode | FRAMED], Decoder::default().preamble()].concat());
    for message in messages {
        bare.extend(postcard::to_stdvec(message).unwrap());
        link::encode(message, Offer::default(), &mut framed);
    }
    [bare, framed]
}
