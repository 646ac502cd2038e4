use mcp_proto::UriTemplate;
use serde_json::json;

#[test]
fn variables_are_found() {
    for (template, uri, expected) in [
        ("x://fixed", "x://fixed", json!({})),
        ("x://{a}/{b}", "x://1/2", json!({ "a": "1", "b": "2" })),
        ("x://{a}", "x://%C3%A9%2F..+", json!({ "a": "é/..+" })),
        ("x://{a}.txt", "x://1.2.txt", json!({ "a": "1.2" })),
        ("x://{a,b}", "x://1,2", json!({ "a": "1", "b": "2" })),
        ("x://{a:3}", "x://123", json!({ "a": "123" })),
        ("x://{a*}", "x://1/2", json!({ "a": "1/2" })),
        ("x://{+a}/end", "x://1/end/2/end", json!({ "a": "1/end/2" })),
        ("x://h{/a,b}", "x://h/1", json!({ "a": "1" })),
        ("x://h{/a*}", "x://h/1/2", json!({ "a": "1/2" })),
        ("x://{a}{.b}", "x://1.tar.gz", json!({ "a": "1.tar", "b": "gz" })),
        ("x://{a}{#b}", "x://1#2/3", json!({ "a": "1", "b": "2/3" })),
        ("x://h{;a,b}", "x://h;a=1;b", json!({ "a": "1", "b": "" })),
        ("x://h{;a,ab}", "x://h;ab=1", json!({ "ab": "1" })),
        ("x://h{?a,b}", "x://h", json!({})),
        ("x://h{?a,b}", "x://h?b=%26&c=3&a", json!({ "a": "", "b": "&" })),
        ("x://h{?a}{&b}", "x://h?a=1&b=2", json!({ "a": "1", "b": "2" })),
        ("x://h?a={a}{&b}", "x://h?a=1/2&b=3", json!({ "a": "1/2", "b": "3" })),
        ("x://h?at={a,b}", "x://h?at=1,2", json!({ "a": "1", "b": "2" })),
        ("x://{+a}{?b}", "x://R&D/plan?b=1", json!({ "a": "R&D/plan", "b": "1" })),
        ("x://{a}{?b}", "x://1?a=2", json!({ "a": "1" })),
    ] {
        let parsed = template.parse::<UriTemplate>().unwrap();
        assert_eq!(json!(parsed.matches(uri)), expected, "{template} on {uri}");
        assert_eq!(parsed.to_string(), template);
    }
}

#[test]
fn other_uris_do_not_match() {
    for (template, uri) in [
        ("x://{a}", "x://"),
        ("x://{a}", "x://1/2"),
        ("x://{a}", "x://1?b"),
        ("x://{a}", "yx://1"),
        ("x://{a}", "x://%FF"),
        ("x://a.b/{c}", "x://axb/1"),
        ("x://h{;a}", "x://h;ab=1"),
        ("x://h{?a}", "x://h&a=1"),
    ] {
        assert_eq!(
            template.parse::<UriTemplate>().unwrap().matches(uri),
            None,
            "{template} on {uri}"
        );
    }
}

#[test]
fn a_variable_leaves_the_next_one_its_share() {
    for (template, uri, values) in [
        ("x:{/a}{;b}", "x:/1;b=2", ["1", "2"]),
        ("x:{/a}{.b}", "x:/1.2", ["1", "2"]),
        ("x:{/a*}{/b}", "x:/1/1/2", ["1/1", "2"]),
        ("x:{.a}{;b}", "x:.1;b=2", ["1", "2"]),
        ("x:{;a}{.b}", "x:;a=1.2", ["1", "2"]),
    ] {
        let found = template.parse::<UriTemplate>().unwrap().matches(uri).unwrap();
        assert_eq!(found.into_values().collect::<Vec<_>>(), values, "{template}");
    }
}

#[test]
fn bad_templates_are_refused() {
    for template in
        ["{a", "a}", "{a}}", "{{a}}", "{}", "{+}", "{a,}", "{a b}", "{=a}", "{?a}/b", "{?a}{b}"]
    {
        let error = template.parse::<UriTemplate>().expect_err(template);
        assert!(error.to_string().contains(template));
    }
}

#[test]
fn matching_does_not_backtrack() {
    let template = "x://{+a}/{+b}/{+c}/{+d}/end".parse::<UriTemplate>().unwrap();
    assert_eq!(template.matches(&format!("x://{}", "/".repeat(20_000))), None);
}
