//! Checks of nearside's promises on real threads.
