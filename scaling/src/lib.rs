//! A model of scaling that counts the cache lines which threads share.
