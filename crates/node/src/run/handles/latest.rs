use tokio::sync::watch;

/// The latest value that another part has published, such as the view as of the last commit.
///
/// It keeps the channel open, so a subscriber never sees the publisher end.
#[derive(Clone)]
pub(crate) struct Latest<T>(watch::Sender<T>);

impl<T: Clone> Latest<T> {
    pub(crate) fn of(publisher: &watch::Sender<T>) -> Self {
        Self(publisher.clone())
    }

    pub(crate) fn get(&self) -> T {
        self.0.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<T> {
        self.0.subscribe()
    }
}
