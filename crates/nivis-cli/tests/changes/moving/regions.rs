//! Making a region of a store that is in use.

use std::fs;

use nivis::{Builder, Config};
use nivis_testkit::{Installation, run};

use super::cuts::cut;
use super::{Busy, Issued, config, contents, issue};
use crate::site::Site;
use crate::{assert_distinct, install, refusal};

fn region(url: &str, index: u64, count: u64, config: &str) -> Installation {
    install(url, &format!("region = {{ index = {index}, count = {count} }}\n{config}"))
}

/// Makes `to` region `region`, and returns the path of the exported file.
fn export(host: &Installation, to: &str, region: &str) -> String {
    host.lines(&["store", "move", "--to", to, "--region", region, "--export", "old.jsonl"]);
    host.folder().join("old.jsonl").to_str().unwrap().to_owned()
}

#[test]
fn a_used_store_becomes_a_region_and_its_peers_stay_above_it() {
    let [old, new, second, third, windows] = [(); 5].map(|()| Site::sqlite());
    let config = config();
    let host = install(&old.url(), &config);
    // Its worker ids are the lowest, and those become a peer's.
    let busy = Busy::start(&host);
    assert!(refusal(&region(&old.url(), 2, 3, &config), &["next"]).contains("--export FILE"));
    let file = export(&host, &new.url(), "2/3");

    let apart = format!("window_store = {:?}\n{config}", windows.url());
    let peers = [region(&second.url(), 0, 3, &apart), region(&third.url(), 1, 3, &config)];
    let heir = region(&new.url(), 2, 3, &config);
    let mut ids = issue(&heir);
    for peer in &peers {
        assert!(peer.lines(&["store", "import", &file])[0].starts_with("imported"));
        ids.extend(issue(peer));
        assert!(peer.lines(&["store", "import", &file])[0].contains("already complete"));
        ids.extend(issue(peer));
    }
    let info = |host: &Installation| host.json(&["store", "info"]).remove(0);
    assert_eq!((&info(&heir)["id"], &info(&heir)["format"]), (&info(&host)["id"], &2.into()));
    assert_distinct([&heir, &peers[0], &peers[1]].map(|host| info(host)["id"].to_string()));
    assert!(refusal(&install(&new.url(), &config), &["next"]).contains("is region 2/3"));

    // A region moves on as that region, and as no other.
    let later = Site::sqlite();
    let arguments = ["store", "move", "--to", &later.url(), "--region", "2/4", "--export", "x"];
    assert!(refusal(&heir, &arguments).contains("never change"));
    heir.lines(&arguments[..4]);
    ids.extend(issue(&region(&later.url(), 2, 3, &config)));
    assert_distinct([ids, busy.finish()].concat());
}

/// An old store that has become region 1/2, its IDs, and the exported file.
fn exported(config: &str) -> ([Site; 2], Installation, Issued, String) {
    let sites = [Site::sqlite(), Site::sqlite()];
    let host = install(&sites[0].url(), config);
    let ids = issue(&host);
    let file = export(&host, &sites[1].url(), "1/2");
    (sites, host, ids, file)
}

#[test]
fn without_the_import_a_peer_repeats_ids_and_a_late_import_says_so() {
    let (config, site) = (config(), Site::sqlite());
    let (_sites, _host, ids, file) = exported(&config);
    let peer = region(&site.url(), 0, 2, &config);
    let early = issue(&peer);
    for name in ["ahead", "strict", "invoices"] {
        assert!(early.iter().any(|id| id.0 == name && ids.contains(id)), "{name}");
    }
    let said = peer.command(&["store", "import", &file]).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("was in use before this import"));
    let late = issue(&peer);
    assert_distinct([ids, late.clone()].concat());
    assert_distinct([early, late].concat());
}

#[test]
fn only_a_whole_file_is_imported_and_only_by_a_peer() {
    let (config, site) = (config(), Site::sqlite());
    let (sites, host, ids, file) = exported(&config);
    let text = fs::read_to_string(&file).unwrap();
    let url = site.url();
    for wrong in [install(&url, ""), region(&url, 1, 2, ""), region(&url, 0, 3, "")] {
        assert!(refusal(&wrong, &["store", "import", &file]).contains("an index other than 1"));
    }
    let peer = region(&url, 0, 2, &config);
    let lines: Vec<_> = text.lines().collect();
    for (damaged, words) in [
        (lines[..lines.len() - 1].join("\n"), "is cut off"),
        (text[..text.len() - 5].to_owned(), "is damaged"),
        ([&lines[..1], &lines[2..]].concat().join("\n"), "has been changed"),
        (text.replace("\"next\":301", "\"next\":3"), "has been changed"),
        (text.repeat(2), "has been changed"),
        ("{\"id\": 1}".to_owned(), "does not begin with the header"),
        (String::new(), "does not begin with the header"),
    ] {
        fs::write(peer.folder().join("bad"), damaged).unwrap();
        let said = refusal(&peer, &["store", "import", "bad"]);
        assert!(said.contains(words), "{words}: {said}");
    }
    assert!(contents(&url).is_empty());
    let other = Site::sqlite();
    let unlike = region(&other.url(), 0, 2, &config.replace("seq:8", "seq:9"));
    unlike.lines(&["next", "invoices", "--key", "UK"]);
    assert!(refusal(&unlike, &["store", "import", &file]).contains("import into an empty store"));

    let again = |region, file| {
        let arguments = ["store", "move", "--to", &sites[1].url(), "--region", region];
        run(host.command(&arguments).args(["--export", file]))
    };
    assert!(again("0/2", "old.jsonl").unwrap_err().contains("with `--region 1/2`"));
    assert!(again("1/2", "nivis.toml").unwrap_err().contains("is no export"));
    assert!(again("1/2", "missing/file").unwrap_err().contains("cannot write"));
    fs::write(&file, &text[..text.len() / 2]).unwrap();
    again("1/2", "old.jsonl").unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), text);

    fs::write(&file, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    peer.lines(&["store", "import", &file]);
    assert_distinct([ids, issue(&peer)].concat());
}

#[test]
fn an_import_that_is_cut_off_after_any_call_is_finished_by_the_next() {
    let config = config();
    let (_sites, _host, ids, file) = exported(&config);
    let keys = format!("region = {{ index = 0, count = 2 }}\n{config}");
    for nth in 0.. {
        let site = Site::sqlite();
        let peer = || Builder::from(Config::from_toml(&keys).unwrap()).store(&site.url());
        let import = |peer: Builder| {
            let nivis = peer.open_lazily().unwrap();
            nivis.import_store("file", || fs::File::open(&file), &|_, _| {}).unwrap();
        };
        let next = |name| {
            let id = peer().open()?.generator(name)?.next_id(None)?;
            Ok::<_, nivis::Error>((name, id))
        };
        if !cut(peer(), nth, import) {
            return assert!(nth > 20, "an import made only {nth} calls");
        }
        let mut ids = ids.clone();
        if !contents(&site.url()).is_empty() {
            ids.extend(["ahead", "strict"].map(next).into_iter().flatten());
        }
        import(peer());
        ids.extend(["ahead", "strict"].map(next).map(Result::unwrap));
        assert_distinct(ids);
    }
}
