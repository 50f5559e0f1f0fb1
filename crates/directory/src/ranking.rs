//! Scores. All of it is arithmetic.

use serde::Serialize;

pub const PRIOR: f64 = 3.5;
pub const PRIOR_WEIGHT: f64 = 5.0;
/// After this many failed probes in a row a mint sinks below all that work.
pub const FAILURES_TO_SINK: u32 = 3;
const SINKING: f64 = 10.0;

/// How near an author is to the person who is looking.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Circle {
    You,
    Followed,
    FollowedByFollowed,
}

impl Circle {
    /// The weight of one rating from this circle, which is more than the one voice that all strangers share.
    fn weight(self) -> f64 {
        match self {
            Self::You => 8.0,
            Self::Followed => 4.0,
            Self::FollowedByFollowed => 2.0,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ratings {
    pub count: i64,
    pub stars: i64,
}

impl Ratings {
    pub fn without(self, ratings: impl IntoIterator<Item = u8>) -> Self {
        ratings.into_iter().fold(self, |rest, stars| Self { count: rest.count - 1, stars: rest.stars - stars as i64 })
    }

    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.stars as f64 / self.count as f64)
    }

    pub fn score(self) -> f64 {
        (PRIOR * PRIOR_WEIGHT + self.stars as f64) / (PRIOR_WEIGHT + self.count as f64)
    }

    /// The score for a viewer whose circles gave the ratings `near`. All other ratings count as one voice. The outer
    /// circle together counts no more than one person who is followed, who could otherwise fill it with made-up keys.
    pub fn personal_score(self, near: &[(Circle, u8)]) -> f64 {
        let strangers = self.without(near.iter().map(|(_, stars)| *stars)).score();
        let outer = near.iter().filter(|(circle, _)| *circle == Circle::FollowedByFollowed).count() as f64;
        let weight = |circle: Circle| match circle {
            Circle::FollowedByFollowed => circle.weight().min(Circle::Followed.weight() / outer),
            _ => circle.weight(),
        };
        let voices = near.iter().map(|(circle, stars)| (weight(*circle), f64::from(*stars)));
        let voices = voices.chain([(PRIOR_WEIGHT, PRIOR), (1.0, strangers)]);
        let sum: f64 = voices.clone().map(|(weight, stars)| weight * stars).sum();
        sum / voices.map(|(weight, _)| weight).sum::<f64>()
    }
}

/// What a list is ordered by.
pub fn rank(score: f64, failures: u32) -> f64 {
    if failures >= FAILURES_TO_SINK { score - SINKING } else { score }
}

/// Whether a rating by a mint's contact is left out. A mint could name its critics, so a low one always counts.
pub fn is_self_praise(stars: u8) -> bool {
    f64::from(stars) > PRIOR
}
