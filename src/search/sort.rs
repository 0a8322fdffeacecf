//! Finds a window of a selection in sort order. A narrow selection is fetched and sorted; for a broad
//! one, the order is walked until the window is full.

use std::ops::Bound;

use super::numbering::Ids;
use super::reader::{Reader, Source};
use super::select::Selection;
use crate::error::Result;
use crate::model::Text;
use crate::model::row::Id;
use crate::query::filter::{Comparison, ScoreRange};
use crate::query::order::{Key, Member, Sort, foreign_cursor, id_in};
use crate::redis::{CHUNK, rows};

/// Collects `take` members, after the cursor and then `skip` more.
struct Window<'a> {
    sort: &'a Sort,
    after: Option<(Key, &'a [u8])>,
    skip: u64,
    take: usize,
    members: Vec<Member>,
}

impl Window<'_> {
    fn wanted(&self) -> u64 {
        self.skip + (self.take - self.members.len()) as u64
    }

    /// How many rows to walk at once, where about one in `sparsity` is selected.
    fn stride(&self, sparsity: u64) -> usize {
        (self.wanted().saturating_mul(sparsity.max(1)).saturating_mul(5) / 4).clamp(64, CHUNK as u64) as usize
    }

    /// Takes members that all come after those offered before.
    fn offer(&mut self, mut members: Vec<Member>) {
        members.retain(|member| self.after.as_ref().is_none_or(|(_, after)| **member > **after));
        members.sort_unstable();
        let skipped = self.skip.min(members.len() as u64);
        self.skip -= skipped;
        self.members.extend(members.into_iter().skip(skipped as usize).take(self.take - self.members.len()));
    }
}

impl Reader {
    pub async fn window(
        &self,
        selection: &Selection,
        sort: &Sort,
        after: Option<&[u8]>,
        skip: u64,
        take: usize,
    ) -> Result<Vec<Member>> {
        let after =
            after.map(|after| sort.key_in(after, &self.shape).map(|key| (key, after)).ok_or_else(foreign_cursor));
        let mut window = Window { sort, after: after.transpose()?, skip, take, members: Vec::new() };
        match &sort.field {
            _ if skip >= selection.len() => {}
            Some(field) => self.by_field(selection, field, &mut window).await?,
            None => self.by_order_value(selection, &mut window).await?,
        }
        Ok(window.members)
    }

    /// Offers rows that share a key, and so go by id.
    fn offer_tied(&self, key: &Key, ids: &Ids, window: &mut Window<'_>) {
        let (sort, numbering) = (window.sort, &self.view.numbering);
        let member = |number| sort.member(key, &numbering.id(number), &self.shape);
        let cursor = window.after.as_ref().filter(|(at, _)| at == key).and_then(|(_, after)| id_in(after));
        if window.wanted() == 0 || cursor.is_none() && window.skip >= ids.len() {
            window.skip = window.skip.saturating_sub(ids.len());
        } else if numbering.keeps_order() {
            let mut rest = ids.clone();
            match cursor.and_then(|id| numbering.number(id)) {
                Some(last) if sort.descending => _ = rest.remove_range(last..),
                Some(last) => _ = rest.remove_range(..=last),
                None => {}
            }
            let (skip, take) = (std::mem::take(&mut window.skip) as usize, window.take - window.members.len());
            match sort.descending {
                true => window.members.extend(rest.iter().rev().skip(skip).take(take).map(member)),
                false => window.members.extend(rest.iter().skip(skip).take(take).map(member)),
            }
        } else {
            window.offer(ids.iter().map(member).collect());
        }
    }

    async fn by_field(&self, selection: &Selection, field: &Text, window: &mut Window<'_>) -> Result<()> {
        let (sort, size) = (window.sort, selection.len());
        // The walk would pass about wanted / size of the field's values.
        if size <= window.wanted().min(1000)
            || size.saturating_mul(size) < window.wanted() * self.distinct(field).await?
        {
            let mut members = Vec::new();
            self.each_row(&*self.ids(selection).await?, |row| members.push(sort.member_of(row, &self.shape))).await?;
            window.offer(members);
            return Ok(());
        }
        let within = if selection.is_everything() { None } else { Some(self.ids(selection).await?) };
        let dictionary = self.dictionary(field).await?;
        let mut start = match &window.after {
            None => Some(Bound::Unbounded),
            Some((Key::Value(value), _)) => Some(Bound::Included(value.clone())),
            Some(_) => None,
        };
        // A row with several values counts where it comes first. One that came before the cursor is
        // not known here; it is dropped when the rows are fetched.
        let mut seen = Ids::new();
        while let Some(from) = start.take().filter(|_| window.wanted() > 0) {
            let expected = window.wanted() * dictionary.len() as u64 / size;
            let values = dictionary.chunk(from.as_ref(), sort.descending, (expected as usize + 1).min(CHUNK));
            let sets = self.sets(field, &values.iter().map(|value| value.text.clone()).collect::<Vec<_>>()).await?;
            start = values.last().cloned().map(Bound::Excluded);
            for (value, set) in values.into_iter().zip(sets) {
                let mut tied = within.as_ref().map_or_else(|| (*set).clone(), |within| &*set & &**within);
                if tied.len() < 256 {
                    tied.retain(|number| seen.insert(number));
                } else {
                    tied -= &seen;
                    seen |= &tied;
                }
                self.offer_tied(&Key::Value(value), &tied, window);
            }
        }
        if window.wanted() > 0 {
            let rest = &*self.ids(selection).await? - seen;
            let filled = match window.after {
                Some(_) => self.narrow(&rest, &Source::Field(field.clone()), size).await?,
                None => Ids::new(),
            };
            self.offer_tied(&Key::Blank, &(rest - filled), window);
        }
        Ok(())
    }

    async fn by_order_value(&self, selection: &Selection, window: &mut Window<'_>) -> Result<()> {
        let is_known = match selection {
            Selection::Whole(source, _) => self.kept(source).is_some(),
            Selection::Ids(_) => true,
        };
        if !(is_known && self.shape.is_ordered_by_id()) {
            let among = match selection {
                Selection::Whole(Source::Scores(_), size) => *size,
                _ => self.size(&Source::ALL).await?,
            };
            // The walk reads each row that it passes, and then probes it.
            if 2 * window.wanted().saturating_mul(among) / selection.len() < selection.len() {
                return self.walk_order(selection, among / selection.len(), window).await;
            }
        }
        let ids = self.ids(selection).await?;
        if self.shape.is_ordered_by_id() {
            self.offer_tied(&Key::Id, &ids, window);
            return Ok(());
        }
        let mut members = Vec::new();
        for chunk in self.chunks(&ids, CHUNK) {
            let scores = rows::scores(&self.redis, &self.keys, &chunk).await?;
            members.extend(
                chunk.iter().zip(scores).filter_map(|(id, score)| Some(self.member_at(window.sort, id, score?))),
            );
        }
        window.offer(members);
        Ok(())
    }

    async fn walk_order(&self, selection: &Selection, sparsity: u64, window: &mut Window<'_>) -> Result<()> {
        let sort = window.sort;
        if !self.shape.has_order_column && !self.view.numbering.keeps_order() {
            return self.walk_text_ids(selection, sparsity, window).await;
        }
        let [from, past] =
            if sort.descending { [Comparison::Lte, Comparison::Lt] } else { [Comparison::Gte, Comparison::Gt] };
        let mut range = match selection {
            Selection::Whole(Source::Scores(range), _) => *range,
            _ => ScoreRange::ALL,
        };
        match &window.after {
            Some((Key::Score(score), _)) => range = range.narrowed(from, *score),
            Some((_, after)) => {
                range = range.narrowed(from, self.shape.implied_score(id_in(after).unwrap_or_default()))
            }
            None => {}
        }
        while window.wanted() > 0 {
            let limit = window.stride(sparsity);
            let mut chunk = rows::head(&self.redis, &self.keys, &self.shape, range, sort.descending, limit).await?;
            // Redis orders ties as text, so the last score's rows are left for the next round, whole.
            let cut = chunk.get(limit - 1).map(|(_, score)| *score);
            chunk.retain(|(_, score)| Some(*score) != cut);
            if let Some(score) = cut.filter(|_| chunk.is_empty()) {
                let tied = self.load(&Source::Scores(ScoreRange { min: score, max: score })).await?;
                self.offer_tied(
                    &Sort::key_of_score(score, &self.shape),
                    &self.selected(&tied, selection).await?,
                    window,
                );
                range = range.narrowed(past, score);
                continue;
            }
            self.offer_selected(&chunk, selection, window).await?;
            let Some(score) = cut else { break };
            range = range.narrowed(from, score);
        }
        Ok(())
    }

    /// All scores are equal here, and Redis orders the ties as we do.
    async fn walk_text_ids(&self, selection: &Selection, sparsity: u64, window: &mut Window<'_>) -> Result<()> {
        let mut after = window.after.as_ref().and_then(|(_, after)| id_in(after)).map(Id::from);
        while window.wanted() > 0 {
            let limit = window.stride(sparsity);
            let chunk =
                rows::head_by_id(&self.redis, &self.keys, &self.shape, after, window.sort.descending, limit).await?;
            self.offer_selected(&chunk, selection, window).await?;
            let Some((last, _)) = chunk.get(limit - 1) else { break };
            after = Some(last.clone());
        }
        Ok(())
    }

    async fn offer_selected(&self, walked: &[(Id, f64)], selection: &Selection, window: &mut Window<'_>) -> Result<()> {
        let numbering = &self.view.numbering;
        let selected = self.selected(&numbering.set(walked.iter().map(|(id, _)| id)), selection).await?;
        let selected =
            walked.iter().filter(|(id, _)| numbering.number(id).is_some_and(|number| selected.contains(number)));
        window.offer(selected.map(|(id, score)| self.member_at(window.sort, id, *score)).collect());
        Ok(())
    }

    /// `walked` are rows from within the selection's range of order values, if it is one.
    async fn selected(&self, walked: &Ids, selection: &Selection) -> Result<Ids> {
        match selection {
            Selection::Whole(Source::Scores(_), _) => Ok(walked.clone()),
            Selection::Whole(source, size) => self.narrow(walked, source, *size).await,
            Selection::Ids(ids) => Ok(walked & &**ids),
        }
    }

    fn member_at(&self, sort: &Sort, id: &Id, score: f64) -> Member {
        sort.member(&Sort::key_of_score(score, &self.shape), id, &self.shape)
    }
}
