mod bodies;
mod commits;
mod files;
mod format;
mod indexes;
mod logs;
mod migration;
mod samples;
