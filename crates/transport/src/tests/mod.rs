mod connections;
mod files;
mod lines;
mod streams;
mod wire;
