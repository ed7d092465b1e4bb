//! The shop: an unpaid order closes exactly once, and paying cancels that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::handlers::shop::counter::{Basket, Counter};
use crate::handlers::shop::states::*;
use crate::handlers::shop::{SETTINGS, tables};
use crate::support::{Db, Output, assert_contains, wait_until};

const NONE: Patience = Patience(Duration::ZERO);
const LONG: Patience = Patience(Duration::from_hours(1));

fn counter(db: &Db, patience: Patience) -> Counter {
    db.client();
    Counter { link: tables::connect(&db.url).unwrap(), patience }
}

/// Half are flash-sale orders, and two in three have a coupon.
fn basket(id: i64) -> Basket {
    let shelf = if id % 2 == 0 { tables::FLASH_SALE } else { tables::ORDINARY };
    Basket { shelf, units: 1 + id % 4, coupon_id: (id % 3 != 0).then_some(id) }
}

fn payments_race_timeouts_while_runners_are_killed(db: &Db) {
    const ORDERS: i64 = 2000;
    const STOCK: i64 = 10_000;
    tables::create(&mut counter(db, NONE).link, STOCK, ORDERS).unwrap();
    let settings = format!("runner.lease = '2s'\nrunner.concurrency = 8\n{SETTINGS}");
    let is_trading = AtomicBool::new(true);
    let mut paid: Vec<i64> = Vec::new();
    let mut kills = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut runners = [db.runner(&settings), db.runner(&settings)];
            while is_trading.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(300));
                runners[kills % 2] = db.runner(&settings);
                kills += 1;
            }
        });
        let buyers: Vec<_> = (0..4)
            .map(|buyer| scope.spawn(move || buy(db, (1..=ORDERS).filter(|id| id % 4 == buyer))))
            .collect();
        let bought: Vec<_> = buyers.into_iter().map(|buyer| buyer.join()).collect();
        is_trading.store(false, Ordering::Relaxed);
        paid.extend(bought.into_iter().flat_map(Result::unwrap));
    });
    let _runner = db.runner(&settings);
    wait_until("only dispatches are left", || {
        db.count("status IN ('pending', 'running') AND exec_handler <> 'order.wait_dispatch'") == 0
    });

    paid.sort_unstable();
    let numbers = |column: &str, rest: &str| -> Vec<i64> {
        db.sql()
            .select(column, &format!("{rest} ORDER BY {column}"))
            .iter()
            .map(|id| id.parse().unwrap())
            .collect()
    };
    let closed: Vec<i64> = (1..=ORDERS).filter(|id| paid.binary_search(id).is_err()).collect();
    assert_eq!(numbers("id", "FROM demo_order WHERE state = 'order.wait_dispatch'"), paid);
    assert_eq!(numbers("id", "FROM demo_order WHERE state = 'order.closed'"), closed);
    assert!(
        kills >= 3 && paid.len().min(closed.len()) >= 400,
        "{kills} kills, {} paid",
        paid.len()
    );
    for (shelf, left) in tables::stock(&mut counter(db, NONE).link).unwrap() {
        let sold: i64 = paid
            .iter()
            .map(|&id| basket(id))
            .filter(|it| it.shelf == shelf)
            .map(|it| it.units)
            .sum();
        assert_eq!(left, STOCK - sold, "{shelf}");
    }
    let spent: Vec<_> = paid.iter().filter_map(|&id| basket(id).coupon_id).collect();
    assert_eq!(numbers("id", "FROM demo_coupon WHERE order_id IS NOT NULL"), spent);
    assert_eq!(db.count("exec_handler = 'shop.notify'"), closed.len() as i64);
    assert_eq!(db.count("status = 'failed' OR retry_times > 0"), 0);
}

/// Places each order and tries to pay for it about when it times out. Returns those that were paid.
fn buy(db: &Db, ids: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut counter = counter(db, NONE);
    let (mut paid, mut hesitation_us) = (Vec::new(), 2000.0_f64);
    for id in ids {
        counter.patience = NONE;
        counter.place(id, basket(id), WAIT_BALANCE).unwrap();
        std::thread::sleep(Duration::from_micros(fastrand::u64(..=hesitation_us as u64)));
        counter.patience = LONG;
        let has_paid = counter.pay(id).unwrap();
        paid.extend(has_paid.then_some(id));
        // Keeps the race close on a machine of any speed.
        hesitation_us = (hesitation_us * if has_paid { 1.2 } else { 0.8 }).clamp(100.0, 200_000.0);
    }
    paid
}

fn a_rolled_back_order_leaves_no_task(db: &Db) {
    let mut counter = counter(db, LONG);
    tables::create(&mut counter.link, 10, 1).unwrap();
    let placed: anyhow::Result<()> = tables::transaction(&mut counter.link, |link| {
        start_timeout(link, 1, WAIT_BALANCE, LONG)?;
        anyhow::bail!("out of stock")
    });
    assert_eq!((placed.is_err(), db.count("1 = 1")), (true, 0));
}

fn every_state_times_out_to_its_own_end(db: &Db) {
    let mut counter = counter(db, NONE);
    tables::create(&mut counter.link, 100, 9).unwrap();
    let orders = [
        (WAIT_DEPOSIT, CLOSED),
        (WAIT_BALANCE, CLOSED),
        (WAIT_DISPATCH, CLOSED),
        (WAIT_RECEIPT, COMPLETED),
    ];
    let refunds = [
        (WAIT_SELLER_AGREEMENT, WAIT_BUYER_RETURN),
        (WAIT_BUYER_CHANGE, REFUND_CLOSED),
        (WAIT_BUYER_RETURN, REFUND_CLOSED),
        (WAIT_SELLER_RECEIPT, REFUNDED),
        (WAIT_CUSTOMER_SERVICE, WAIT_BUYER_RETURN),
    ];
    for (id, (order, _)) in (1..).zip(orders) {
        counter.place(id, basket(id), order).unwrap();
    }
    for (id, (refund, _)) in (1..).zip(refunds) {
        counter.ask_for_refund(id).unwrap();
        assert!(
            refund == WAIT_SELLER_AGREEMENT
                || counter.advance(id, WAIT_SELLER_AGREEMENT, refund).unwrap()
        );
    }
    db.run_once(SETTINGS);
    assert_eq!(
        db.sql().select("state", "FROM demo_order ORDER BY id"),
        orders.map(|(_, end)| end.0)
    );
    assert_eq!(
        db.sql().select("state", "FROM demo_refund ORDER BY order_id"),
        refunds.map(|(_, end)| end.0)
    );
}

fn the_demo_plays_and_the_stock_runner_leaves_shop_rows_alone(db: &Db) {
    let shown = Output::of(db.stock().arg("demo"), "");
    assert_contains(&shown.err, "the SMS gateway answered 503");
    let shown = shown.ok();
    for part in [
        "10 units are left on the flash_sale shelf",
        "8 units are left on the ordinary",
        "RESULT OR ERROR",
    ] {
        assert_contains(&shown, part);
    }
    assert!(!db.file("taskrow.db").exists());

    db.add("shop.close_order", json!({"order_id": 7}));
    db.cli(&["run", "--once"]).ok();
    assert_eq!(db.count("status = 'pending' AND started_at IS NULL"), 1);
}

cases!(on [Sqlite]: the_demo_plays_and_the_stock_runner_leaves_shop_rows_alone);

cases!(alone: payments_race_timeouts_while_runners_are_killed);

cases!(a_rolled_back_order_leaves_no_task, every_state_times_out_to_its_own_end);
