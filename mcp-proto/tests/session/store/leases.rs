//! Nodes that are replicas, each with one lease for all that it runs.

use super::*;

const DAY: Duration = secs(24 * 3600);

impl Cluster {
    /// Lets a long time pass, in coarse steps.
    fn skip(&mut self, duration: Duration) {
        let step = secs(4);
        for _ in 0..duration.as_secs() / step.as_secs() {
            self.now = self.now + (step - TICK);
            self.tick();
        }
    }
}

#[test]
fn idle_records_are_neither_read_nor_written() {
    let mut c = Cluster::of_replicas(MODERN, Faults::default());
    let (id, call) = c.task(json!({}));
    c.nodes[0].ask(call, confirm());
    c.park();
    let filter = json!({ "notifications": { "taskIds": [id["taskId"]] } });
    c.request(1, "listen", Listen::NAME, &filter);
    c.run(secs(1));
    let before = c.operations;
    c.skip(secs(14 * 60));
    assert_eq!(c.operations, before);
}

#[test]
fn a_record_is_kept_while_its_replica_lives_with_few_writes_and_goes_once_that_has_died() {
    let mut c = Cluster::of_replicas(MODERN, Faults::default());
    let (id, _) = c.task(json!({}));
    c.skip(2 * DAY + secs(60));
    assert_eq!(c.record(&id).revision(), 5);
    c.alive = [false; 2];
    c.now = c.now + (DAY + secs(3600));
    c.alive[1] = true;
    c.tick();
    assert_eq!(c.rpc(1, "tasks/get", &id)["error"]["code"], -32602);
}

#[test]
fn the_records_of_a_replica_that_has_died_fail_within_its_lease() {
    cases([LEGACY, MODERN], |revision| {
        let mut c = Cluster::of_replicas(revision, Faults::default());
        let (id, call) = c.task(json!({}));
        let (untouched, _) = c.task(json!({}));
        c.run(2 * LEASE);
        c.alive[0] = false;
        c.run(LEASE / 2);
        assert_eq!(c.status(1, &id), "working");
        c.run(LEASE / 2);
        assert_eq!(c.status(1, &id), "failed");

        // It had only stalled, and keeps what nobody has read meanwhile.
        c.alive[0] = true;
        assert_eq!(c.event(0, pick::ended(call)), EndReason::StoreFailed);
        c.run(LEASE / 5);
        assert_eq!(c.status(1, &untouched), "working");
    });
}

#[test]
fn an_outage_of_any_length_fails_nothing_though_the_reader_is_back_first() {
    // A store that refuses, and one that is silent so that no renewal ends at all.
    cases(
        [(true, LEASE), (true, 100 * LEASE), (false, LEASE), (false, 100 * LEASE)],
        |(refuses, length)| {
            let mut c = Cluster::of_replicas(MODERN, Faults::default());
            let (id, _) = c.task(json!({}));
            c.run(2 * LEASE);
            (c.faults.down, c.alive) = (refuses, [refuses; 2]);
            c.skip(length);
            (c.faults.down, c.alive) = (false, [false, true]);
            c.tick();
            for second in 0..2 * LEASE.as_secs() {
                c.alive[0] = second >= LEASE.as_secs() / 2;
                assert_eq!(c.status(1, &id), "working");
                c.run(secs(1));
            }
        },
    );
}

#[test]
fn a_task_s_question_does_not_time_out_while_no_client_can_look_at_it() {
    let mut c = Cluster::of_replicas(MODERN, Faults::default());
    let (id, call) = c.task(json!({}));
    c.nodes[0].ask(call, confirm());
    c.poll(&id, "input_required");
    c.faults.down = true;
    c.skip(secs(2 * 3600));
    c.faults.down = false;
    c.skip(secs(1800));
    assert_eq!(c.status(1, &id), "input_required");
}

#[test]
fn a_record_of_format_1_keeps_its_format_and_lapses_by_its_own_lease() {
    cases([false, true], |has_outage| {
        let mut c = Cluster::of_replicas(MODERN, Faults::default());
        let (id, now) = (json!({ "taskId": "1".repeat(32) }), Millis::from(c.now.unix).0);
        let question = json!({ "Open": { "method": "roots/list", "params": {} } });
        let stored = json!({
            "format": 1, "id": id["taskId"], "revision": 1, "owner": "ada", "protocol": MODERN,
            "is_task": true, "questions": [{ "key": "q", "nonce": 1, "state": question }],
            "created": now, "updated": now, "expires": now + 3_600_000, "lease": now + 13_000,
        });
        assert!(
            c.store.put(c.now.unix, Record::from_bytes(stored.to_string().as_bytes()).unwrap())
        );
        let answer = json!({ "inputResponses": { "q": { "roots": [] } } });
        c.rpc(1, "tasks/update", &merged(id.clone(), answer));

        c.faults.down = has_outage;
        c.run(secs(14));
        c.faults.down = false;
        assert_eq!(c.status(1, &id), if has_outage { "working" } else { "failed" });
        c.poll(&id, "failed");
        let stored = serde_json::from_slice(&c.record(&id).to_bytes()).unwrap();
        assert_has(&stored, json!({ "format": 1, "expires": now + 3_600_000, "ttl": null }));
    });
}
