//! The line for a write that a command asks for, on a running node or a stopped one.

use storage::Transaction;

use super::Log;
use super::event::Event;
use crate::order::Order;
use crate::protocol::ResultCode;

pub struct Command(Event);

impl Command {
    pub fn begin(order: &Order, by: &str) -> Self {
        Self(Event { client: "command".into(), by: by.into(), ..Event::of_order(order) })
    }

    pub fn carry_out(&mut self, order: Order, txn: &Transaction<'_>) -> storage::Result<String> {
        let before = txn.last_csn();
        let told = order.carry_out(txn, &self.0.by)?;
        self.0.csn = (txn.last_csn() != before).then(|| txn.last_csn().to_string());
        Ok(told)
    }

    pub fn end(self, log: &Log, outcome: &storage::Result<String>) {
        let result = match outcome {
            Ok(_) => ResultCode::SUCCESS,
            Err(storage::Error::Refused(_)) => ResultCode::UNWILLING_TO_PERFORM,
            Err(_) => ResultCode::OTHER,
        };
        log.append(self.0, result);
    }
}
