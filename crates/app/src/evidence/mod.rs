//! Showing, saving and checking evidence.

mod answer;
mod audit;
mod files;
mod verify;

pub use self::answer::*;
pub use self::audit::*;
pub use self::files::*;
pub use self::verify::*;
