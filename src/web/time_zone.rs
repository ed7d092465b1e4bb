//! Reads the times in a page's filters in the browser's zone, in which the page shows times too.

use super::problem::Problem;
use super::query::Query;
use super::visit::Visit;
use crate::task::parse_local_time;

/// `controls.js` sets it.
const COOKIE: &str = "taskrow_zone";
const TIME_FILTERS: [&str; 2] = ["since", "until"];

impl Visit {
    /// The browser's time zone. Without scripts, pages show UTC.
    fn zone_name(&self) -> &str {
        self.cookies.get(COOKIE).map_or("UTC", |cookie| cookie.value())
    }

    /// False for a browser's first request, after which `controls.js` reloads a page that needs it.
    pub fn has_zone(&self) -> bool {
        self.cookies.get(COOKIE).is_some()
    }

    /// Adds the browser's UTC offset to each time that has none.
    pub fn add_offsets(&self, mut query: Query) -> Result<Query, Problem> {
        for (name, value) in &mut query.0 {
            let Some(time) = parse_local_time(value).filter(|_| TIME_FILTERS.contains(&&**name))
            else {
                continue;
            };
            let format =
                if time.format("%S%.f").to_string() == "00" { "%F %R" } else { "%F %T%.f" };
            let local = time.format(format).to_string();
            let zoned = jiff::tz::TimeZone::get(self.zone_name())
                .and_then(|zone| zone.into_ambiguous_zoned_datetime(local.parse()?).unambiguous())
                .map_err(|_| {
                    Problem::refused(format!(
                        "filter {name}: {local} has no single UTC offset in the time zone {:?}; \
                         add one, such as +08:00",
                        self.zone_name()
                    ))
                })?;
            *value = format!("{local}{}", zoned.strftime("%:z"));
        }
        Ok(query)
    }
}
