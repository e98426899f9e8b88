# English words that name no finding, device or procedure, written by a language model. Plurals and British spellings
# do not matter. Leave out a word that is a finding in some captions, such as "air", "cavity", "node" or "enhancement".

# Nouns for one picture, which take "a" or "an".
picture: >-
  image scan view section slice sequence film reconstruction study radiograph radiogram ray xray roentgenogram mammogram
  orthopantomogram orthopantomograph cephalogram angiogram arteriogram aortogram venogram tomogram scintigram
  ultrasonogram sonogram echocardiogram

# Nouns for the way of imaging.
method: >-
  imaging radiography cxr mammography fluoroscopy opg angiography arteriography aortography venography dsa cta mra
  ct tomography cect hrct cbct mdct mri mr pet spect scintigraphy oct ultrasound ultrasonography sonography usg
  echocardiography

# Other words that say how the picture was taken.
technique: >-
  axial transaxial transverse coronal sagittal parasagittal longitudinal oblique frontal lateral anteroposterior
  posteroanterior ap pa craniocaudal mediolateral panoramic periapical parasternal apical axis long short plane projection
  x plain computed computerized tomographic radiographic magnetic resonance t1 t2 t1w t2w weighted diffusion flair stir
  contrast enhanced unenhanced noncontrast non gadolinium intravenous transthoracic transesophageal transabdominal
  transvaginal doppler positron emission optical coherence cone beam

# Nouns for the large areas of the body.
area: head face neck chest thorax abdomen pelvis limb extremity

# Nouns for the normal parts within them.
part: >-
  skull brain cerebrum cerebellum brainstem pons midbrain thalamus hemisphere lobe ventricle orbit eye retina sinus
  jaw mandible maxilla tooth teeth molar premolar incisor thyroid larynx pharynx trachea
  hemithorax lung mediastinum bronchus pleura diaphragm rib sternum breast esophagus
  heart atrium atria septum myocardium pericardium valve aorta artery vein
  liver gallbladder duct pancreas spleen kidney ureter stomach duodenum jejunum ileum bowel intestine colon
  rectum peritoneum retroperitoneum mesentery gland bladder urethra prostate uterus ovary testis
  spine vertebra cord sacrum shoulder clavicle scapula arm humerus elbow forearm radius ulna wrist hand finger thumb
  hip acetabulum thigh femur knee patella leg tibia fibula ankle foot feet joint bone muscle

# Words that say which area or part.
position: >-
  left right upper middle lower superior inferior anterior posterior medial lateral proximal distal internal external
  common main ascending descending frontal temporal parietal occipital cranial cerebral cerebellar basilar carotid
  maxillary mandibular paranasal dental cervical thoracic lumbar lumbosacral spinal vertebral pulmonary cardiac coronary
  circumflex aortic mitral tricuspid interventricular subclavian abdominal hepatic portal bile pancreatic splenic
  renal adrenal mesenteric sigmoid urinary pelvic iliac femoral tibial humeral

# Words that join the others.
grammar: a an the of in on at with and side patient
