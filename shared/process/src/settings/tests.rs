use super::*;

fn read(pairs: &[(&str, &str)]) -> Result<Settings, SettingError> {
    Settings::read(Variables::new(
        pairs.iter().map(|(name, value)| (format!("HOOKSHELF_{name}").into(), value.into())),
    ))
}

#[test]
fn an_empty_value_means_the_default() {
    let settings = read(&[("PORT", ""), ("DB_PATH", " "), ("PUBLIC_URL", "")]).unwrap();
    assert_eq!(settings.listen.to_string(), "127.0.0.1:3000");
    assert_eq!(settings.db_path, PathBuf::from("./data/hookshelf.sqlite"));
    assert_eq!((settings.max_body_bytes, settings.batch_size, settings.max_event_streams), (None, None, 32));
    assert_eq!(
        [settings.lease, settings.forward_timeout, settings.poll_interval].map(|d| d.as_secs()),
        [60, 10, 1]
    );
    assert_eq!(settings.dedupe_ttl.as_secs(), 691_200);
    assert_eq!(
        ["169.254.0.1", "127.0.0.1"].map(|text| settings.egress.permits(text.parse().unwrap())),
        [false, true]
    );
    assert!(settings.public_url.is_none() && settings.warnings.is_empty());
}

#[test]
fn takes_values_as_people_type_them() {
    let settings = read(&[
        ("PORT", " 80\r"),
        ("HOST", "[::1]"),
        ("INGEST_PORT", "81"),
        ("LOG_LEVEL", "WARN"),
        ("PUBLIC_URL", "https://h:443/hooks/"),
        ("ALLOWED_HOSTS", "A.example:8443, https://b.example/,"),
    ])
    .unwrap();
    assert_eq!(settings.listen.to_string(), "[::1]:80");
    assert_eq!(settings.ingest_listen.unwrap().to_string(), "[::1]:81");
    assert_eq!(settings.log_level, LevelFilter::Warn);
    assert_eq!(settings.public_url.unwrap(), "https://h:443/hooks");
    assert_eq!(settings.allowed_hosts, ["a.example", "b.example"]);
}

#[test]
fn a_bad_value_names_its_variable() {
    for (name, value) in [
        ("PORT", "65536"),
        ("ADMIN_TOKEN", "brief"),
        ("FORWARD_DENY", "lan"),
        ("RETENTION_SECONDS", "7d"),
        ("LOG_FORMAT", "xml"),
        ("HOST", "localhost:3000"),
        ("MAX_BODY_BYTES", "1MB"),
        ("MAX_BODY_BYTES", "67108865"),
        ("BATCH_SIZE", "0"),
        ("LEASE_MS", "10000"),
        ("LOG_LEVEL", "loud"),
        ("PUBLIC_URL", "hooks.example.com"),
        ("PUBLIC_URL", "https://user:password@h"),
        ("ALLOWED_HOSTS", "*.example.com"),
    ] {
        let error = read(&[(name, value)]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("HOOKSHELF_{name} must be ")), "{error}");
    }
}

#[test]
fn an_unknown_name_is_a_warning() {
    assert_eq!(read(&[("PROT", "1")]).unwrap().warnings, ["HOOKSHELF_PROT is not a setting; it is ignored"]);
}

#[test]
fn a_kubernetes_service_named_hookshelf_changes_no_setting() {
    let links = [
        ("PORT", "tcp://10.0.0.1:80"),
        ("PORT_80_TCP_ADDR", "10.0.0.1"),
        ("SERVICE_PORT_HTTP", "80"),
        ("INGEST_PORT", "81"),
    ];
    let settings = read(&links).unwrap();
    assert_eq!(
        (settings.listen.port, settings.ingest_listen.unwrap().port, settings.warnings.len()),
        (3000, 81, 1)
    );
}
