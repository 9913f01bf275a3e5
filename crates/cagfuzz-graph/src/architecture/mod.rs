//! The built-in architectures.

mod blueprint;
mod googlenet;
mod lenet;
mod resnet;
mod transformer;
mod vgg;

use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, ImageShape, Result};

pub use blueprint::{Blueprint, Slot, Start};
pub use transformer::Transformer;

use crate::graph::Id;

/// A network that CAGFuzz can train, or fill with weights from a safetensors file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// `lenet1`: two convolutions and the logits.
    LeNet1,
    /// `lenet4`: two convolutions and one hidden dense layer.
    LeNet4,
    /// `lenet5`: two convolutions and two hidden dense layers.
    LeNet5,
    /// `resnet8`: `resnet20` with one block a stage.
    ResNet8,
    /// `resnet18`, as torchvision and timm define it.
    ResNet18,
    /// `resnet20`, for small images.
    ResNet20,
    /// `resnet34`, as torchvision and timm define it.
    ResNet34,
    /// `resnet50`, as torchvision and timm define it.
    ResNet50,
    /// `resnet101`, as torchvision and timm define it.
    ResNet101,
    /// `vgg11`, as torchvision or timm defines it.
    Vgg11,
    /// `vgg13`, as torchvision or timm defines it.
    Vgg13,
    /// `vgg16`, as torchvision or timm defines it.
    Vgg16,
    /// `vgg19`, as torchvision or timm defines it.
    Vgg19,
    /// `vgg11-small`: with BatchNorm and one dense layer, for small images.
    Vgg11Small,
    /// `vgg11-tiny`: `vgg11-small` with a quarter of the filters.
    Vgg11Tiny,
    /// `vgg13-small`: with BatchNorm and one dense layer, for small images.
    Vgg13Small,
    /// `vgg16-small`: with BatchNorm and one dense layer, for small images.
    Vgg16Small,
    /// `vgg19-small`: with BatchNorm and one dense layer, for small images.
    Vgg19Small,
    /// `googlenet`, with a stem for small images.
    GoogLeNet,
    /// `googlenet12`: its first four inception blocks.
    GoogLeNet12,
    /// `googlenet16`: its first six.
    GoogLeNet16,
    /// `vit`, as transformers defines it. Sizes other than the base model's follow a colon.
    Vit(Transformer),
    /// `dinov2`, in the same way.
    Dinov2(Transformer),
}

/// How an architecture is built.
enum Family {
    /// Holds the widths of the hidden dense layers.
    LeNet(&'static [i64]),
    ResNet(resnet::Block, [usize; 4]),
    /// Holds the blocks in a stage.
    SmallResNet(usize),
    /// Holds the convolutions in each stage.
    Vgg([usize; 5]),
    /// Holds those, and what the filters are divided by.
    SmallVgg([usize; 5], i64),
    /// Holds the number of inception blocks.
    GoogLeNet(usize),
    Transformer(transformer::Kind, Transformer),
}

impl Architecture {
    /// Every convolutional one.
    pub const ALL: &'static [Self] = &[
        Self::LeNet1,
        Self::LeNet4,
        Self::LeNet5,
        Self::ResNet8,
        Self::ResNet18,
        Self::ResNet20,
        Self::ResNet34,
        Self::ResNet50,
        Self::ResNet101,
        Self::Vgg11,
        Self::Vgg13,
        Self::Vgg16,
        Self::Vgg19,
        Self::Vgg11Tiny,
        Self::Vgg11Small,
        Self::Vgg13Small,
        Self::Vgg16Small,
        Self::Vgg19Small,
        Self::GoogLeNet,
        Self::GoogLeNet12,
        Self::GoogLeNet16,
    ];

    fn describe(self) -> (&'static str, Family) {
        use resnet::Block::{Basic, Bottleneck};
        match self {
            Self::LeNet1 => ("lenet1", Family::LeNet(&[])),
            Self::LeNet4 => ("lenet4", Family::LeNet(&[84])),
            Self::LeNet5 => ("lenet5", Family::LeNet(&[120, 84])),
            Self::ResNet18 => ("resnet18", Family::ResNet(Basic, [2, 2, 2, 2])),
            Self::ResNet20 => ("resnet20", Family::SmallResNet(3)),
            Self::ResNet8 => ("resnet8", Family::SmallResNet(1)),
            Self::Vgg11Tiny => ("vgg11-tiny", Family::SmallVgg([1, 1, 2, 2, 2], 4)),
            Self::ResNet34 => ("resnet34", Family::ResNet(Basic, [3, 4, 6, 3])),
            Self::ResNet50 => ("resnet50", Family::ResNet(Bottleneck, [3, 4, 6, 3])),
            Self::ResNet101 => ("resnet101", Family::ResNet(Bottleneck, [3, 4, 23, 3])),
            Self::Vgg11 => ("vgg11", Family::Vgg([1, 1, 2, 2, 2])),
            Self::Vgg13 => ("vgg13", Family::Vgg([2, 2, 2, 2, 2])),
            Self::Vgg16 => ("vgg16", Family::Vgg([2, 2, 3, 3, 3])),
            Self::Vgg19 => ("vgg19", Family::Vgg([2, 2, 4, 4, 4])),
            Self::Vgg11Small => ("vgg11-small", Family::SmallVgg([1, 1, 2, 2, 2], 1)),
            Self::Vgg13Small => ("vgg13-small", Family::SmallVgg([2, 2, 2, 2, 2], 1)),
            Self::Vgg16Small => ("vgg16-small", Family::SmallVgg([2, 2, 3, 3, 3], 1)),
            Self::Vgg19Small => ("vgg19-small", Family::SmallVgg([2, 2, 4, 4, 4], 1)),
            Self::GoogLeNet => ("googlenet", Family::GoogLeNet(9)),
            Self::GoogLeNet12 => ("googlenet12", Family::GoogLeNet(4)),
            Self::GoogLeNet16 => ("googlenet16", Family::GoogLeNet(6)),
            Self::Vit(sizes) => ("vit", Family::Transformer(transformer::Kind::Vit, sizes)),
            Self::Dinov2(sizes) => {
                ("dinov2", Family::Transformer(transformer::Kind::Dinov2, sizes))
            }
        }
    }

    /// The input that the architecture was designed for.
    #[doc(hidden)]
    pub fn usual_input(self) -> Result<ImageShape> {
        match self.describe().1 {
            Family::LeNet(_) => ImageShape::new(1, 28, 28),
            Family::Transformer(transformer::Kind::Vit, sizes) => {
                ImageShape::new(3, sizes.image as usize, sizes.image as usize)
            }
            Family::ResNet(..) | Family::Vgg(_) | Family::Transformer(..) => {
                ImageShape::new(3, 224, 224)
            }
            Family::SmallResNet(_) | Family::SmallVgg(..) | Family::GoogLeNet(_) => {
                ImageShape::new(3, 32, 32)
            }
        }
    }

    /// The last layer's name among weights, where `has` says which weights a file holds.
    #[doc(hidden)]
    pub fn head(self, has: impl Fn(&str) -> bool) -> String {
        match self.describe().1 {
            Family::LeNet(hidden) => format!("fc{}", hidden.len() + 1),
            Family::ResNet(..) | Family::GoogLeNet(_) => "fc".into(),
            Family::SmallResNet(_) => "linear".into(),
            Family::Vgg(_) if has(&format!("{}.weight", vgg::TIMM_HEAD)) => vgg::TIMM_HEAD.into(),
            Family::Vgg(_) => "classifier.6".into(),
            Family::SmallVgg(..) | Family::Transformer(..) => "classifier".into(),
        }
    }

    /// The name that its graph has for a tensor that a file calls `stored`, unless that is of no use.
    #[doc(hidden)]
    pub fn weight_name(self, stored: &str) -> Option<String> {
        match self.describe().1 {
            _ if stored.ends_with(".num_batches_tracked") => None,
            Family::ResNet(..) => Some(resnet::torchvision_name(stored)),
            Family::Transformer(kind, _) => kind.weight_name(stored),
            _ => Some(stored.into()),
        }
    }

    /// The graph for `input`, ending in a dense layer `head` of `classes` units.
    #[doc(hidden)]
    pub fn blueprint(self, input: ImageShape, head: &str, classes: usize) -> Result<Blueprint> {
        let build = || {
            let mut net = Blueprint::new(input)?;
            let features = self.body(&mut net, Some(head))?;
            net.dense(head, head, features, i64::try_from(classes).unwrap_or(i64::MAX))?;
            Ok(net)
        };
        build().map_err(|cause: Error| {
            Error::invalid(format!(
                "{self} cannot be built for {input} images in {classes} classes: {cause}"
            ))
        })
    }

    /// The graph for `input`, ending in its features.
    #[doc(hidden)]
    pub fn backbone(self, input: ImageShape) -> Result<Blueprint> {
        let mut net = Blueprint::new(input)?;
        let features = self.body(&mut net, None);
        features.map_err(|cause| {
            Error::context(format!("{self} cannot be built for {input} images"), cause)
        })?;
        Ok(net)
    }

    fn body(self, net: &mut Blueprint, head: Option<&str>) -> Result<Id> {
        match self.describe().1 {
            Family::LeNet(hidden) => lenet::build(net, hidden),
            Family::ResNet(block, depths) => resnet::build(net, block, depths),
            Family::SmallResNet(blocks) => resnet::build_small(net, blocks),
            Family::Vgg(depths) => vgg::build(net, depths, head.unwrap_or(vgg::TIMM_HEAD)),
            Family::SmallVgg(depths, thinning) => vgg::build_small(net, depths, thinning),
            Family::GoogLeNet(blocks) => googlenet::build(net, blocks),
            Family::Transformer(kind, sizes) => {
                transformer::build(net, kind, sizes, head.is_some())
            }
        }
    }
}

/// Writes the name that [`FromStr`] reads.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            (name, Family::Transformer(_, sizes)) => f.pad(&format!("{name}:{sizes}")),
            (name, _) => f.pad(name),
        }
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.split_once(':').unwrap_or((name, "")) {
            ("vit", sizes) => return Transformer::VIT_BASE.with(sizes).map(Self::Vit),
            ("dinov2", sizes) => return Transformer::DINOV2_BASE.with(sizes).map(Self::Dinov2),
            _ => {}
        }
        let found = Self::ALL.iter().find(|known| known.describe().0 == name);
        found.copied().ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|known| known.describe().0).collect();
            Error::invalid(format!(
                "`{name}` is not an architecture: use {}, vit or dinov2",
                known.join(", ")
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameter_counts_are_those_of_pytorchs_definitions() {
        for (architecture, classes, expected) in [
            (Architecture::LeNet5, 10, 61_706),
            (Architecture::ResNet20, 10, 269_722),
            (Architecture::ResNet18, 1000, 11_689_512),
            (Architecture::ResNet34, 1000, 21_797_672),
            (Architecture::ResNet50, 1000, 25_557_032),
            (Architecture::ResNet101, 1000, 44_549_160),
            (Architecture::Vgg11, 1000, 132_863_336),
            (Architecture::Vgg13, 1000, 133_047_848),
            (Architecture::Vgg16, 1000, 138_357_544),
            (Architecture::Vgg19, 1000, 143_667_240),
            ("vit".parse().unwrap(), 1000, 86_567_656),
        ] {
            let (input, head) = (architecture.usual_input().unwrap(), architecture.head(|_| false));
            let slots = architecture.blueprint(input, &head, classes).unwrap().slots;
            let learned = slots.iter().filter(|slot| !slot.name.contains(".running_"));
            let count: i64 = learned.map(|slot| slot.shape.iter().product::<i64>()).sum();
            assert_eq!(count, expected, "{architecture}");
        }
    }
}
