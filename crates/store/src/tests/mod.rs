mod commits;
mod files;
mod format;
mod logs;
mod migration;
mod samples;
