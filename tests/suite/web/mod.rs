//! All that is served over HTTP, through real servers and a real browser.

mod access;
mod api;
mod browser;
mod clicks;
mod dashboard;
mod monitoring;
mod openapi;
mod pages;
mod site;

const TOKEN: &str = "operator-0123456789";
const READ_TOKEN: &str = "viewer-0123456789";
const TOKENS: &str = "[web]\ntoken = 'operator-0123456789'\nread_token = 'viewer-0123456789'\n";
