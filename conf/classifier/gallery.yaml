_target_: facelab.recognition.matchers.Gallery
