//! What a response's status line calls for.

use std::time::{Duration, SystemTime};

use hookshelf_base::Headers;
use hookshelf_core::model::Verdict;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// The verdict and, unless it is `Delivered`, the attempt's error.
pub(super) fn judge(
    status: u16,
    headers: &Headers,
    retry_on: &[u16],
    now: SystemTime,
) -> (Verdict, Option<String>) {
    let retry = Verdict::Retry { after: retry_after(headers, now) };
    let redirect;
    let (verdict, advice) = match status {
        200..300 => return (Verdict::Delivered, None),
        300..400 => {
            let location = headers.text("location").unwrap_or_else(|| "no Location".into());
            redirect =
                format!("It redirects to {location}, and redirects are never followed. Use the final URL");
            (Verdict::Failed, redirect.as_str())
        }
        401 | 403 => {
            (Verdict::Failed, "Check the app's webhook secret, its sign-in rules and its CSRF rules")
        }
        404 | 405 => {
            (Verdict::Failed, "Check the URL's path, and that the app has a route for this method there")
        }
        413 => (Verdict::Failed, "Raise the body limit of the app or of its proxy, then replay"),
        429 => (retry, "The app asks for fewer requests; lower the rate if this goes on"),
        400..500 => (Verdict::Failed, "See its response for the reason, fix that, then replay"),
        508 => (
            Verdict::Failed,
            "The delivery is going round a loop; point the destination at the app, not back here",
        ),
        502..=504 => (retry, "Check that the app is running behind its proxy"),
        _ => (retry, "See its response and the app's log for the reason"),
    };
    let verdict = if retry_on.contains(&status) { retry } else { verdict };
    (verdict, Some(format!("The destination responded with {status}. {advice}.")))
}

/// Zero or a past date counts as absent, or every attempt would be spent at once. A date is read against
/// the response's own `Date`, since the app's clock may differ from ours.
fn retry_after(headers: &Headers, now: SystemTime) -> Option<Duration> {
    let value = headers.text("retry-after")?;
    let wait = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        Duration::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        let sent_at = headers.text("date").and_then(|date| httpdate::parse_http_date(&date).ok());
        httpdate::parse_http_date(&value).ok()?.duration_since(sent_at.unwrap_or(now)).ok()?
    };
    (!wait.is_zero()).then(|| wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_decides() {
        let verdict = |status| judge(status, &Headers::default(), &[], SystemTime::UNIX_EPOCH).0;
        assert_eq!([200, 204, 299].map(verdict), [Verdict::Delivered; 3]);
        assert_eq!([301, 304, 400, 408, 410, 508].map(verdict), [Verdict::Failed; 6]);
        assert_eq!([429, 500, 503, 599].map(verdict), [Verdict::Retry { after: None }; 4]);
    }

    #[test]
    fn retry_after_takes_seconds_or_a_date_up_to_a_day() {
        let now = httpdate::parse_http_date("Fri, 25 Dec 2026 12:00:00 GMT").unwrap();
        let seconds = |value: &str| {
            retry_after(&Headers::from_iter([("retry-after", value)]), now).map(|wait| wait.as_secs())
        };
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds(&"9".repeat(30)), Some(86_400));
        assert_eq!(seconds("Fri, 25 Dec 2026 12:01:30 GMT"), Some(90));
        assert_eq!(["", "-1", "soon", "0", "000", "Fri, 25 Dec 2026 11:00:00 GMT"].map(seconds), [None; 6]);
    }

    #[test]
    fn a_date_is_read_by_the_apps_own_clock() {
        let now = httpdate::parse_http_date("Fri, 25 Dec 2026 12:00:00 GMT").unwrap();
        let seconds = |date: &str, retry_at: &str| {
            let headers = [("date", date), ("retry-after", retry_at)]
                .map(|(name, time)| (name, format!("Fri, 25 Dec 2026 {time} GMT")));
            retry_after(&Headers::from_iter(headers), now).map(|wait| wait.as_secs())
        };
        assert_eq!([seconds("09:00:00", "09:00:05"), seconds("15:00:00", "15:00:05")], [Some(5); 2]);
        assert_eq!(seconds("15:00:00", "15:00:00"), None);
    }
}
