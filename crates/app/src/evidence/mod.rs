//! Showing, saving and checking evidence.

mod answer;
mod audit;
mod files;
mod page_facts;
mod report;
mod verify;

pub use self::answer::*;
pub use self::audit::*;
pub use self::files::*;
pub use self::page_facts::*;
pub use self::report::*;
pub use self::verify::*;
