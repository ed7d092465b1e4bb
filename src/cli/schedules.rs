//! `schedules`.

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Utc};
use serde::Serialize;

use super::invocation::Invocation;
use super::listing::Listing;
use super::output::literal;
use crate::ScheduleInfo;
use crate::config::Scope;
use crate::task::Timetable;

#[derive(clap::Args)]
pub(super) struct SchedulesArgs {
    /// How many of each schedule's next times to show
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u16).range(1..=1000))]
    next: u16,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    info: ScheduleInfo,
    /// In the schedule's own zone.
    upcoming: Vec<DateTime<FixedOffset>>,
    #[serde(skip)]
    last: Option<DateTime<FixedOffset>>,
}

pub(super) async fn schedules(invocation: &Invocation, args: &SchedulesArgs) -> anyhow::Result<()> {
    invocation.settings.require_variables(Scope::ScheduleListing)?;
    let recorded = match invocation.client_if_installed().await? {
        Some(client) => client.schedules().await?,
        None => Vec::new(),
    };
    // One that has been edited is listed twice, until a runner starts with the edit.
    let key = |info: &ScheduleInfo| (info.name.clone(), info.cron.clone(), info.timezone.clone());
    let written = invocation.settings.schedules().map(|schedule| ScheduleInfo {
        name: schedule.name,
        cron: schedule.cron,
        timezone: schedule.timezone,
        handler: schedule.task.handler,
        last_tick: None,
        next_tick: None,
        is_active: false,
    });
    let all: BTreeMap<_, _> = written.chain(recorded).map(|info| (key(&info), info)).collect();
    let rows: Vec<_> = all.into_values().map(|info| row(info, args.next.into())).collect();

    let headings = ["SCHEDULE", "CRON", "ZONE", "HANDLER", "STATE", "LAST", "NEXT"];
    args.listing.print(&rows, &headings, |Row { info, upcoming, last }| {
        let words = |time: &DateTime<FixedOffset>| time.format("%a %F %T %:z").to_string();
        let state = if info.is_active { "active" } else { "no runner" };
        let mut cells =
            [&*info.name, &info.cron, &info.timezone, &info.handler, state].map(literal).to_vec();
        cells.push(last.as_ref().map(words).unwrap_or_default());
        cells.push(upcoming.iter().map(words).collect::<Vec<_>>().join("\n"));
        cells
    })
}

fn row(info: ScheduleInfo, count: usize) -> Row {
    // A newer runner may know a zone that this program does not.
    let Ok(timetable) = Timetable::parse(&info.cron, &info.timezone) else {
        let own = |time: Option<DateTime<Utc>>| time.map(Into::into);
        let (upcoming, last) = (own(info.next_tick).into_iter().collect(), own(info.last_tick));
        return Row { info, upcoming, last };
    };
    let ticks = timetable.ticks_from(timetable.after(Utc::now().timestamp_micros()));
    Row {
        upcoming: ticks.take(count).filter_map(|tick| timetable.local(tick)).collect(),
        last: info.last_tick.and_then(|tick| timetable.local(tick.timestamp_micros())),
        info,
    }
}
