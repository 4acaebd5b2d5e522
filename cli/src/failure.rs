//! Why a verb failed, and the exit code that says so.

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// `--help` and docs/reference/command.md list these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The output could not be written.
    Output = 1,
    /// A mistake in the arguments or in a definition. Clap exits with this too.
    Usage = 2,
    /// A log that cannot be read, or is ambiguous.
    Log = 3,
    /// No such limiter, nothing to change, or no limit within the budget.
    NotFound = 4,
    /// The store failed.
    Store = 5,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { exit: self, message: message.into() }
    }
}

impl From<paceline::Error> for Failure {
    fn from(error: paceline::Error) -> Self {
        Exit::Usage.because(error.message())
    }
}

impl From<paceline::StoreError> for Failure {
    fn from(error: paceline::StoreError) -> Self {
        let is_mistake = error.kind == paceline::StoreErrorKind::UnknownMember;
        if is_mistake { Exit::Usage } else { Exit::Store }.because(error.message)
    }
}
