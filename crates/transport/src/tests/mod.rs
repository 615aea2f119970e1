mod connections;
mod files;
mod streams;
