//! Single behaviours that random calls seldom reach, or that other runtimes have got wrong.

mod limits;
mod listing;
mod paper;
mod races;
mod waiting;
