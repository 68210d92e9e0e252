//! The client's side. No file is fetched before it is asked for.

use mcp_core::client::{Client, Pages};
use mcp_core::json::JsonObject;
use mcp_core::types::Resource;

use crate::protocol::{GetSkill, GetSkillParams, ListSkills, ListSkillsResult, ReadDirectory, ReadDirectoryResult};
use crate::{EXTENSION_ID, LoadedSkill, Manifest, Skill, SkillError};

/// Adds skills to [`Client`].
pub trait SkillsClient {
    /// The entries of all the skills that the server lists. It may have others, and none if it lacks the extension.
    fn list_skills(&self) -> impl Future<Output = Result<Vec<Skill>, SkillError>> + Send;

    /// The current entry of the skill whose `SKILL.md` is at `uri`.
    fn get_skill(&self, uri: &str) -> impl Future<Output = Result<Skill, SkillError>> + Send;

    /// Reads a skill's `SKILL.md`, and checks its size, digest and front matter against `entry`.
    /// A [dynamic](Manifest::Dynamic) skill is refused.
    fn load_skill(&self, entry: &Skill) -> impl Future<Output = Result<LoadedSkill, SkillError>> + Send;

    /// As [`Self::load_skill`], but also takes a dynamic skill, of which only the front matter can be checked.
    fn load_dynamic_skill(&self, entry: &Skill) -> impl Future<Output = Result<LoadedSkill, SkillError>> + Send;

    /// What a directory holds now. That may differ from the manifest of a loaded skill, which it does not extend.
    /// A subdirectory has the type [`DIRECTORY`](crate::DIRECTORY).
    fn read_directory(&self, uri: &str) -> impl Future<Output = Result<Vec<Resource>, SkillError>> + Send;
}

impl SkillsClient for Client {
    async fn list_skills(&self) -> Result<Vec<Skill>, SkillError> {
        if settings(self).is_none() {
            return Ok(Vec::new());
        }
        let pages = Pages::<ListSkillsResult, Skill> { split: |it| (it.skills, it.next_cursor), key: |it| &it.uri };
        Ok(self.list_all(ListSkills, JsonObject::new(), pages).await?)
    }

    async fn get_skill(&self, uri: &str) -> Result<Skill, SkillError> {
        settings(self).ok_or(SkillError::Unsupported(EXTENSION_ID))?;
        let skill = self.request(GetSkill, GetSkillParams { uri: uri.to_owned() }).await?.skill;
        if crate::uri::decode(&skill.uri) != crate::uri::decode(uri) {
            return Err(SkillError::refused(uri, "the server answered with another skill"));
        }
        Ok(skill)
    }

    async fn load_skill(&self, entry: &Skill) -> Result<LoadedSkill, SkillError> {
        if entry.resources == Manifest::Dynamic {
            return Err(SkillError::refused(&entry.uri, "it has no digests; load_dynamic_skill takes it all the same"));
        }
        LoadedSkill::load(self, entry).await
    }

    async fn load_dynamic_skill(&self, entry: &Skill) -> Result<LoadedSkill, SkillError> {
        LoadedSkill::load(self, entry).await
    }

    async fn read_directory(&self, uri: &str) -> Result<Vec<Resource>, SkillError> {
        const SETTING: &str = "directoryRead";
        if !settings(self).is_some_and(|settings| settings.get(SETTING).is_some_and(|on| on == true)) {
            return Err(SkillError::Unsupported(SETTING));
        }
        let split = |page: ReadDirectoryResult| (page.resources, page.next_cursor);
        let params = JsonObject::from_iter([("uri".to_owned(), uri.into())]);
        Ok(self.list_all(ReadDirectory, params, Pages::<_, Resource> { split, key: |child| &child.uri }).await?)
    }
}

fn settings(client: &Client) -> Option<JsonObject> {
    client.server().capabilities.extension(EXTENSION_ID).cloned()
}
