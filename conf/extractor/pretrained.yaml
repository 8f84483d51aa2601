_target_: facelab.features.Pretrained
name: ??? # a hub ID such as facebook/dinov2-small or timm/resnet18.a1_in1k, or a directory
revision: main
mirror: true
