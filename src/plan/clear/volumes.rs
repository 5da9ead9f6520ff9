//! How far each attachment of a dead node has got. Kubernetes detaches by itself once the taint
//! stands and the pod is gone, so deleting an attachment is only the fallback.

use std::{borrow::Cow, collections::BTreeSet};

use super::Work;
use crate::{
    api::{Reason, VolumeFate, Warning, WarningReason},
    model::{Attachment, Uid},
    plan::{Step, Target, VolumeReport, action::Kind, case::Case, episode::Episode},
};

impl Case<'_> {
    pub(super) fn survey_volumes(&self, work: &mut Work, leaving: &BTreeSet<&Uid>, episode: &mut Episode) {
        let checkpointed = self.node.checkpoint().map_or(&[][..], |checkpoint| &checkpoint.volumes);
        let used = self.usage(self.each_pod());
        let unaccounted = self.unaccounted_volumes(&used);
        let kept = self.usage(self.each_pod().filter(|pod| !leaving.contains(&pod.uid)));
        let was_loose = std::mem::take(&mut episode.loose_since);

        let mut present = BTreeSet::new();
        for attachment in self.view.attachments_on(&self.node.name) {
            present.insert(&attachment.uid);
            let (fate, note): (_, Cow<str>) = if let Some(error) = &attachment.detach_error {
                work.waits.push(Reason::DetachFailing);
                work.warnings.extend(self.attached_elsewhere(attachment));
                (VolumeFate::DetachFailing, error.to_string().into())
            } else if attachment.detaching {
                work.waits.push(Reason::DetachingVolumes);
                (VolumeFate::Detaching, "".into())
            } else if used.may_use(attachment, &unaccounted) {
                work.waits.extend((!kept.explains(attachment)).then_some(Reason::DetachingVolumes));
                (VolumeFate::InUse, "A pod on the node may still use it.".into())
            } else if checkpointed.iter().any(|volume| volume.attachment == attachment.uid)
                || self.clearing_checkpoint().is_none()
            {
                work.waits.push(Reason::DetachingVolumes);
                if self.volumes_are_unlocked() {
                    let since = was_loose.get(&attachment.uid).copied().unwrap_or(self.timer.now());
                    episode.loose_since.insert(attachment.uid.clone(), since);
                    work.after_taint.extend(self.delete_if_overdue(attachment, episode));
                }
                let error = episode.attempts.error_on(Kind::DeleteAttachment, &attachment.uid);
                (VolumeFate::Detaching, error.unwrap_or_default().to_owned().into())
            } else {
                (
                    VolumeFate::InUse,
                    "It was attached after clearing began, so it is left to Kubernetes.".into(),
                )
            };
            let name = attachment.volume_name().clone();
            work.details.volumes.push(VolumeReport { name, fate, note });
        }

        for volume in checkpointed.iter().filter(|volume| !present.contains(&volume.attachment)) {
            let by_us = episode.attempts.has_done_to(Kind::DeleteAttachment, &volume.attachment);
            work.details.volumes.push(VolumeReport {
                name: volume.name.clone(),
                fate: if by_us { VolumeFate::AttachmentDeleted } else { VolumeFate::Detached },
                note: "".into(),
            });
        }
    }

    fn delete_if_overdue(&self, attachment: &Attachment, episode: &Episode) -> Option<Step> {
        let delay = self.policy?.spec.volumes.delete_attachments_after.0;
        let overdue = self.timer.has_reached(*episode.loose_since.get(&attachment.uid)? + delay);
        overdue.then(|| Step::DeleteAttachment(Target::new(&attachment.name, &attachment.uid)))
    }

    /// After a failed detach, Kubernetes attaches even a ReadWriteOnce volume to the next node.
    fn attached_elsewhere(&self, stuck: &Attachment) -> Option<Warning> {
        let volume = stuck.volume.as_ref()?;
        let mut attachments = self.view.attachments.values();
        let other =
            attachments.find(|it| it.attached && it.volume == stuck.volume && it.node != stuck.node)?;
        Some(Warning {
            reason: WarningReason::AttachedTwice,
            message: format!(
                "Volume {volume} failed to detach from {} and is attached to {} too. Keep {0} off until that is mended.",
                stuck.node, other.node
            ),
        })
    }
}
