//! Serves the dashboard's files.

use std::future::ready;
use std::path::PathBuf;

use actix_files::{Files, file_extension_to_mime};
use actix_web::web::{self, ServiceConfig};
use actix_web::{HttpResponse, guard};
use hookshelf_process::settings::Settings;
use include_dir::Dir;

use crate::error::unknown_route;

/// Trusted types make the browser refuse `innerHTML` and its kin, should one ever slip in.
pub(crate) const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const INDEX: &str = "index.html";

#[derive(Clone)]
pub(crate) enum Dashboard {
    Embedded(&'static Dir<'static>),
    Folder(PathBuf),
}

impl Dashboard {
    /// `None` if the settings name a folder that has no dashboard.
    pub(crate) fn choose(settings: &Settings, embedded: &'static Dir<'static>) -> Option<Self> {
        match &settings.public_dir {
            None => Some(Self::Embedded(embedded)),
            Some(folder) => folder.join(INDEX).is_file().then(|| Self::Folder(folder.clone())),
        }
    }

    pub(crate) fn serve(&self, config: &mut ServiceConfig) {
        match self {
            Self::Embedded(folder) => serve_embedded(folder, config),
            Self::Folder(folder) => {
                let files = Files::new("/", folder).index_file(INDEX).default_handler(web::to(unknown_route));
                config.service(files.guard(is_read()));
            }
        }
    }
}

fn is_read() -> guard::AnyGuard {
    guard::Any(guard::Get()).or(guard::Head())
}

fn serve_embedded(folder: &'static Dir<'static>, config: &mut ServiceConfig) {
    for file in folder.files() {
        let path = file.path();
        let mime = file_extension_to_mime(&path.extension().unwrap_or_default().to_string_lossy());
        let content_type = format!("{mime}; charset=utf-8");
        let mut paths = vec![format!("/{}", path.display())];
        paths.extend((path.as_os_str() == INDEX).then(|| "/".into()));
        let respond =
            move || ready(HttpResponse::Ok().content_type(content_type.as_str()).body(file.contents()));
        config.service(web::resource(paths).guard(is_read()).to(respond));
    }
    folder.dirs().for_each(|folder| serve_embedded(folder, config));
}
