//! How a history can end badly.

use std::fmt;

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Failure {
    pub broken: Broken,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Broken {
    Lost,
    Unlisted,
    Diverged,
    WrongView,
    WrongWrite,
    Revived,
    Masked,
    LiveEarly,
    OldEpoch,
    Stuck,
    Stopped,
}

impl Broken {
    pub(super) fn because(self, detail: String) -> Failure {
        Failure { broken: self, detail }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.broken {
            Broken::Lost => "An acknowledged write is lost",
            Broken::Unlisted => "A conflict is not listed",
            Broken::Diverged => "Nodes differ",
            Broken::WrongView => "The directory is not what its records say",
            Broken::WrongWrite => "A write did not do what it does on a single server",
            Broken::Revived => "A deleted entry came back",
            Broken::Masked => "A digest had to repair what a cookie had passed over",
            Broken::LiveEarly => "A link was reported live too early",
            Broken::OldEpoch => "An old connection changed a link",
            Broken::Stuck => "Replication does not finish",
            Broken::Stopped => "A node or a link failed",
        };
        write!(f, "{what}: {}", self.detail)
    }
}

impl std::error::Error for Failure {}

impl From<storage::Error> for Failure {
    fn from(error: storage::Error) -> Self {
        Broken::Stopped.because(error.to_string())
    }
}

/// Every simulated peer is honest, so neither end has a reason to hang up on the other.
impl From<replication::link::LinkError> for Failure {
    fn from(error: replication::link::LinkError) -> Self {
        Broken::Stopped.because(error.to_string())
    }
}
