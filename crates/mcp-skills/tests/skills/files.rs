//! Folders and files as people keep them.

use mcp_core::jsonrpc::ErrorCode;
use mcp_skills::{MAX_BYTES, MAX_FILES, Skills, SkillsClient};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{serve, skill_md, write};

#[tokio::test]
async fn line_endings_and_a_byte_order_mark_change_nothing_but_the_bytes() {
    let clean =
        "---\nname: résumé\ndescription: >\n  Écrire un\n  CV: 履歴書\nmetadata:\n  country: no\n  v: 1.0\n---\nÇa va";
    let saved = [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace("---\n", "---  \n"),
    ];
    for text in saved {
        let folder = tempdir().unwrap();
        write(folder.path(), "résumé/SKILL.md", &text);
        let client = serve(Skills::from_folder(folder.path()).unwrap()).await;
        let entry = client.list_skills().await.unwrap().remove(0);
        assert_eq!(entry.uri, "skill://r%C3%A9sum%C3%A9/SKILL.md");
        assert_eq!(
            Value::from(entry.frontmatter.clone()),
            json!({"name": "résumé", "description": "Écrire un CV: 履歴書\n", "metadata": {"country": "no", "v": 1.0}})
        );
        let skill = client.load_skill(&entry).await.unwrap();
        assert_eq!(skill.instructions(), "Ça va");
        assert_eq!(*skill.read("SKILL.md").await.unwrap(), *text.as_bytes());
    }
}

#[test]
fn every_invalid_skill_is_named_with_its_cause() {
    let long = format!("---\nname: long\ndescription: {}\n---\n", "é".repeat(1025));
    let fussy = format!("---\nname: fussy\ndescription: x\ncompatibility: {}\n---\n", "é".repeat(501));
    let cases: [(&str, &[u8], &str); 11] = [
        ("bare", b"# Title", "its first line must be `---`"),
        ("open", b"---\nname: open\n", "must end with a line `---`"),
        ("wide", b"\xff\xfe-\0-\0-\0", "not UTF-8"),
        ("colon", b"---\nname: colon\ndescription: Use when: asked\n---\n", "needs quotes"),
        ("pasted", "---\nname: pasted\ndescription:\u{a0}x\nlicense: x\n---\n".as_bytes(), "no-break spaces"),
        ("mute", b"---\nname: mute\n---\n", "needs a `description`"),
        ("moved", b"---\nname: other\ndescription: x\n---\n", "that of its folder"),
        ("Loud", b"---\nname: Loud\ndescription: x\n---\n", "lower-case"),
        ("2048", b"---\nname: 2048\ndescription: x\n---\n", "put it in quotes"),
        ("long", long.as_bytes(), "the limit is 1024"),
        ("fussy", fussy.as_bytes(), "the limit is 500"),
    ];
    let files = cases.iter().map(|(name, bytes, _)| (format!("{name}/SKILL.md"), *bytes));
    let report = Skills::from_files(files).unwrap_err().to_string();
    for (name, _, cause) in cases {
        let named = |line: &str| line.starts_with(&format!("{name}/SKILL.md: ")) && line.contains(cause);
        assert!(report.lines().any(named), "{name}: {report}");
    }
}

#[tokio::test]
async fn a_skill_may_reach_the_limits_but_not_pass_them() {
    let with_files = |count| {
        let others = (1..count).map(|number| (format!("many/{number}.txt"), String::new()));
        Skills::from_files(others.chain([("many/SKILL.md".into(), skill_md("many"))]))
    };
    let client = serve(with_files(MAX_FILES).unwrap()).await;
    let skill = client.load_skill(&client.list_skills().await.unwrap()[0]).await.unwrap();
    assert_eq!(skill.files().count(), MAX_FILES);
    assert!(with_files(MAX_FILES + 1).unwrap_err().to_string().contains("513 files"));

    let zeros = vec![0; MAX_BYTES as usize - skill_md("full").len()];
    let full = Skills::from_files([("full/SKILL.md", skill_md("full").into_bytes()), ("full/zeros", zeros.clone())]);
    let client = serve(full.unwrap()).await;
    let skill = client.load_skill(&client.list_skills().await.unwrap()[0]).await.unwrap();
    assert!(*skill.read("zeros").await.unwrap() == *zeros);

    let folder = tempdir().unwrap();
    write(folder.path(), "big/SKILL.md", skill_md("big"));
    std::fs::File::create(folder.path().join("big/data")).unwrap().set_len(MAX_BYTES).unwrap();
    assert!(Skills::from_folder(folder.path()).unwrap_err().to_string().contains("the limit is 16777216"));
}

#[test]
fn a_folder_may_be_one_skill_and_a_misspelt_skill_is_reported() {
    let folder = tempdir().unwrap();
    write(folder.path(), "solo/SKILL.md", skill_md("solo"));
    write(folder.path(), "quiet/skill.md", skill_md("quiet"));
    let solo = Skills::from_folder(folder.path().join("solo")).unwrap();
    assert_eq!(solo.entries().map(|skill| &skill.uri).collect::<Vec<_>>(), ["skill://solo/SKILL.md"]);
    let all = Skills::from_folder(folder.path()).unwrap();
    assert_eq!(all.skipped(), ["quiet/skill.md: the file of a skill must be called SKILL.md"]);
    assert!(Skills::from_folder(folder.path().join("absent")).unwrap_err().to_string().contains("absent"));
    assert!(Skills::from_files([("solo/../secret", "")]).is_err());
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_the_folder_is_served() {
    let top = tempdir().unwrap();
    for path in ["secret.txt", "skills-private/key.txt", "skills/notes.txt", "skills/a/.env", "skills/a/.git/config"] {
        write(top.path(), path, "secret");
    }
    write(top.path(), "elsewhere/SKILL.md", skill_md("elsewhere"));
    write(top.path(), "skills/a/SKILL.md", skill_md("a"));
    write(top.path(), "skills/shared/terms.md", "terms");
    let links = [
        ("a/file", "../../secret.txt"),
        ("a/sibling", "../../skills-private"),
        ("a/loop", "."),
        ("a/dangling", "nowhere"),
        ("elsewhere", "../elsewhere"),
        ("a/terms.md", "../shared/terms.md"),
    ];
    let link = |(path, target): (&str, &str)| std::os::unix::fs::symlink(target, top.path().join("skills").join(path));
    links.into_iter().try_for_each(link).unwrap();
    let skills = Skills::from_folder(top.path().join("skills")).unwrap();
    assert_eq!(skills.skipped().len(), 5, "{:?}", skills.skipped());
    let client = serve(skills).await;

    let served: Vec<_> = client.list_resources().await.unwrap().into_iter().map(|resource| resource.uri).collect();
    assert_eq!(served, ["skill://a/SKILL.md", "skill://a/terms.md"]);
    let paths = [
        "a/file",
        "a/sibling",
        "a/sibling/key.txt",
        "a/.env",
        "a/..",
        "notes.txt",
        "a/../../secret.txt",
        "a/%2e%2e/%2e%2e/secret.txt",
        "a/..%2f..%2fsecret.txt",
        "a/..\\..\\secret.txt",
        "elsewhere/SKILL.md",
        "",
    ];
    for uri in paths.map(|path| format!("skill://{path}")) {
        assert_eq!(client.read_resource(&uri).await.unwrap_err().code(), Some(ErrorCode::INVALID_PARAMS), "{uri}");
        assert!(client.read_directory(&uri).await.is_err() && client.get_skill(&uri).await.is_err(), "{uri}");
    }

    std::fs::remove_file(top.path().join("skills/a/terms.md")).unwrap();
    link(("a/terms.md", "../../secret.txt")).unwrap();
    assert_eq!(client.read_resource("skill://a/terms.md").await.unwrap().contents[0].as_text(), Some("terms"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_does_not_uncover_a_hidden_file_but_a_kubernetes_volume_works() {
    let folder = tempdir().unwrap();
    write(folder.path(), ".env", "secret");
    write(folder.path(), ".git/config", "secret");
    write(folder.path(), "a/..2026_01_31/SKILL.md", skill_md("a"));
    let links = [
        ("a/..data", "..2026_01_31"),
        ("a/SKILL.md", "..data/SKILL.md"),
        ("a/notes.md", "../.env"),
        ("a/history", "../.git"),
        ("a/config", "../.git/config"),
    ];
    for (path, target) in links {
        std::os::unix::fs::symlink(target, folder.path().join(path)).unwrap();
    }
    let skills = Skills::from_folder(folder.path()).unwrap();
    assert_eq!(skills.skipped().len(), 3, "{:?}", skills.skipped());
    let served = serve(skills).await.list_resources().await.unwrap();
    assert_eq!(served.iter().map(|resource| &resource.uri).collect::<Vec<_>>(), ["skill://a/SKILL.md"]);
}

#[cfg(unix)]
#[test]
fn folders_that_link_to_each_other_are_not_walked_for_ever() {
    let folder = tempdir().unwrap();
    for level in 0..40 {
        write(folder.path(), &format!("{level}/file"), "");
        for name in ["left", "right"] {
            let link = folder.path().join(format!("{level}/{name}"));
            std::os::unix::fs::symlink(format!("../{}", level + 1), link).unwrap();
        }
    }
    assert!(Skills::from_folder(folder.path()).unwrap_err().to_string().contains("over 10000 times"));
}
