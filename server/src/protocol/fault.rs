//! What can be wrong with a request.

use super::ResultCode;

/// Why a request, or a value inside one, was refused. The text never holds the client's data.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The tags or lengths are wrong.
    #[error("{0}")]
    Encoding(&'static str),
    /// Well formed, but not allowed.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("{0}")]
    TooMany(Excess),
    #[error("the filter is nested more than {0} deep; flatten it")]
    TooDeep(usize),
}

/// What a request has too many of, with the limit.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("the filter has more than {0} terms; split the search, or raise `limits.filter_terms`")]
    Filter(usize),
    #[error("the request has more than {0} {1}; split it")]
    List(usize, &'static str),
}

impl Fault {
    pub fn code(self) -> ResultCode {
        match self {
            Self::Encoding(_) | Self::Invalid(_) => ResultCode::PROTOCOL_ERROR,
            Self::TooMany(_) | Self::TooDeep(_) => ResultCode::ADMIN_LIMIT_EXCEEDED,
        }
    }
}
