# medcap's claim vocabulary for radiology in English, written by a language model. docs/claims.md describes the format.
# Commas separate phrases, `a|b` is either word, and `*` is any one word. A value's `say`, or else its name, is a term too.
# A finding is also affirmed or denied where one of its `parts` is said to be `abnormal` or `normal`.
# Case, accents, hyphens, regular plurals and British spellings do not matter. Within a facet the longest phrase wins.
version: 1

modality:
  X-ray:
    say: radiograph
    terms: x ray, xray, radiography, radiographic, radiographie, radiogram, roentgenogram, roentgenograph, skiagram, cxr, axr, kub,
      plain|chest|abdominal|scout film, panoramic, panorex, orthopantomogram, orthopantomograph, orthopantomography, opg, iopa,
      cephalogram, cephalometric, bitewing, babygram, scanogram, rx, xr, rvg, teleradiography
  mammography:
    is: X-ray
    say: mammogram
    terms: mammography, mammographic, mammographie, tomosynthesis
  fluoroscopy:
    is: X-ray
    terms: fluoroscopic, fluoroscope, barium, c arm, image intensifier, ercp, esophagogram, esophagram, esophagography,
      contrast|gastrografin swallow|enema|meal, upper gi|gastrointestinal series|study, endoscopic retrograde,
      hysterosalpingogram, hysterosalpingography, cystogram, cystography, cystourethrogram, cystourethrography, urethrogram, urethrography,
      pyelogram, pyelography, urogram, urography, ivu, ivp, vcug, mcug, nephrostogram, fistulogram, fistulography, sinogram,
      cholangiogram, cholangiography, myelogram, myelography, arthrogram, arthrography, sialogram, sialography
  angiography:
    overlaps: X-ray
    say: angiogram
    terms: angiography, angiographic, angiographie, arteriographie, arteriogram, arteriography, aortogram, aortography, venogram, venography, dsa,
      ventriculogram, ventriculography, portogram, portography, phlebography, coronarography, cardiac|heart catheterization
  CT:
    terms: c.t, computed|computerized|computer tomography|tomographic|tomogram|tomograph, computed|computerized axial tomography, cat scan,
      cect, ncct, nect, hrct, mdct, msct, cbct, microct, tdm, tomodensitometry, tomodensitometrie, scannographique, hounsfield,
      x ray ct, x ray computed tomography, lung|bone|mediastinal window,
      ct urogram|urography|myelogram|myelography|arthrogram|arthrography|cystogram|cholangiography|fluoroscopy
  CT angiography:
    is: CT
    overlaps: angiography
    terms: cta, ctpa, ccta, angio ct, angioscanner, ct|mdct|msct angiography|angiogram|angio|angiographic|venography|venogram|aortogram,
      ct|mdct pulmonary|coronary angiography|angiogram, computed|computerized tomography|tomographic angiography|angiogram,
      computed|computerized tomography|tomographic pulmonary|coronary angiography|angiogram, computed tomography ( ct ) angiography|angiogram
  MRI:
    terms: mr, magnetic resonance, irm, nmr, cmr, fmri, mrcp, flair, stir, dwi, adc map, swi, t1w, t2w, t1wi, t2wi, spin|gradient echo,
      t1|t2|diffusion|susceptibility|density|pd weighted, t1|t2 image|sequence|axial|sagittal|coronal|fat|signal|hyperintense|hypointense|post,
      axial|sagittal|coronal t1|t2, inversion recovery, diffusion tensor, gadolinium, mr arthrogram|arthrography|urography|cholangiography|myelography,
      magnetic resonance arthrogram|arthrography|urography|cholangiography
  MR angiography:
    is: MRI
    overlaps: angiography
    terms: mra, mrv, mr|mri angiography|angiogram|venography|venogram, magnetic resonance angiography|angiogram|venography|venogram
  ultrasound:
    terms: us, usg, ultrasonography, ultrasonographic, ultrasonogram, ultrasonic, sonography, sonographic, sonogram, echography, echographic, echographie,
      doppler, duplex scan|image, eus, ivus, ebus, ceus, trus, b mode|scan, endosonography, transvaginal
  echocardiography:
    is: ultrasound
    say: echocardiogram
    terms: echocardiography, echocardiographic, echocardiograph, tte, tee, transesophageal, transthoracic echo, parasternal long|short, apical * chamber
  nuclear medicine:
    say: scintigram
    terms: nuclear medicine, scintigraphy, scintigraphic, scintigraphie, scintiscan, bone|radionuclide|gallium|octreotide|mibg|hida scan
  PET: {is: nuclear medicine, terms: "positron emission, fdg"}
  SPECT: {is: nuclear medicine, terms: "single photon emission, single photon emission computed tomography"}
  PET/CT: {is: "PET, CT", terms: "petct, ct pet, positron emission tomography ct, positron emission tomography computed tomography"}
  PET/MRI: {is: "PET, MRI", terms: pet mr}
  SPECT/CT: {is: "SPECT, CT"}
  OCT: optical coherence tomography

plane:
  axial:
    terms: axiale, transaxial, transversal, transversale, axial|transverse and coronal|sagittal|longitudinal,
      transverse view|section|plane|image|scan|slice|ct|mri|mr|t1|t2|ultrasound|sonogram|us|cut|computed|contrast,
      transverse * view|section|image|scan|ct|mri|ultrasound|sonogram
  coronal:
    overlaps: frontal
    terms: coronale, axial|transverse and coronal
  sagittal:
    overlaps: lateral
    terms: sagital, saggital, sagittale, parasagittal, midsagittal, axial|transverse and sagittal
  frontal:
    terms: anteroposterior, posteroanterior, dorsoventral, ventrodorsal, antero posterior, postero anterior, ap, anterior posterior view|radiograph|x|projection|chest,
      pa|frontal view|chest|radiograph|radiography|x|projection|film|cxr|plane, pa|frontal and lateral, frontal * radiograph|x, ( pa ) view|chest|radiograph,
      chest|ray|radiograph|cxr pa, ap|anteroposterior and lateral
  lateral:
    terms: de profil, lateral view|radiograph|radiography|radiographic|x|xray|projection|film|cxr|cephalogram|cephalometric|fluoroscopic|fluoroscopy|plain|image,
      lateral * radiograph|radiographic|x|view|xray, lateral * * radiograph|x, ap|pa|frontal|anteroposterior and lateral, radiograph|ray lateral
  oblique:
    overlaps: axial, coronal, sagittal, frontal, lateral
    terms: rao, lao, mlo, anterior|posterior oblique, mediolateral oblique,
      oblique view|radiograph|projection|plane|image|section|x

region:
  head:
    overlaps: neck
    terms: skull, cranium, calvarium, calvarial, cranial, craniofacial, facial, face, scalp, temporal bone, mastoid, ear, cochlea, parotid, clivus,
      nasal, sinuses, nasopharynx, nasopharyngeal, paranasal, maxillary|frontal|ethmoid|sphenoid sinus, ethmoid, sphenoid, palate, tongue, petrous, cephalometric, cephalogram
  brain:
    is: head
    terms: cerebral, cerebrale, cerebrum, cerebellum, cerebellar, intracranial, intracerebral, brainstem, pons, pontine, midbrain, thalamus, thalami, thalamic,
      basal ganglia, caudate nucleus, putamen, white matter, corpus callosum, hippocampus, hippocampal, pituitary, sella, sellar, suprasellar, posterior fossa, subdural, subarachnoid,
      frontal|temporal|parietal|occipital lobe, lateral|third|fourth ventricle, periventricular, basilar artery, sylvian, cavernous|sagittal sinus, cerebellopontine
  orbit: {is: head, terms: "orbital, eye, ocular, intraocular, globe, optic nerve, retina, retinal, vitreous, anterior chamber"}
  jaw:
    is: head
    terms: mandible, mandibular, maxilla, maxillary, tooth, teeth, dental, molar, premolar, incisor, periapical, root canal, temporomandibular, tmj,
      panoramic, panorex, orthopantomogram, orthopantomograph, orthopantomography, opg, iopa
  neck:
    terms: thyroid, larynx, laryngeal, pharynx, pharyngeal, retropharyngeal, parapharyngeal, carotid, jugular, submandibular, parathyroid, hyoid,
      cervical lymph|lymphadenopathy|mass|region, vertebral artery
  chest:
    terms: thorax, thoracic, thoracique, intrathoracic, hemithorax, cxr, rib, sternum, sternal, mediastinum, mediastinal, esophagus, esophageal,
      aortic arch, ascending aorta, superior vena cava, svc, thoracoabdominal, thoraco abdominal
  lung:
    is: chest
    terms: pulmonary, pulmonaire, pleura, pleural, subpleural, bronchus, bronchi, bronchial, upper|middle|lower lobe, lingula, perihilar, costophrenic
  heart:
    is: chest
    terms: cardiac, cardiaque, coronary, myocardium, myocardial, pericardium, pericardial, atrium, atria, atrial, left|right ventricle|ventricular, lv, rv,
      mitral, tricuspid, aortic|pulmonary valve|root, interventricular, lad, rca, lcx, left anterior descending, echocardiography, echocardiogram,
      echocardiographic, tte, tee, four|two|4|2 chamber, parasternal long|short
  breast: {is: chest, terms: "mammary gland, mammogram, mammography, mammographic, nipple"}
  abdomen:
    overlaps: pelvis
    terms: abdominal, abdominale, abdomino, abdominopelvic, intraabdominal, thoracoabdominal, thoraco abdominal, peritoneum, peritoneal, intraperitoneal, retroperitoneum,
      retroperitoneal, mesentery, mesenteric, omentum, omental, spleen, splenic, adrenal, suprarenal, celiac, upper|lower quadrant, kub, axr, psoas, infrarenal
  liver: {is: abdomen, terms: "hepatic, hepatique, intrahepatic, hepatocellular, portal vein"}
  biliary tract: {is: abdomen, terms: "biliary, gallbladder, gall bladder, bile|cystic|hepatic duct, cbd, ercp, mrcp, cholangiogram, cholangiography"}
  pancreas: {is: abdomen, terms: "pancreatic, peripancreatic, pancreatic head, head of pancreas, head of the pancreas"}
  kidney: {is: abdomen, terms: "renal, renal pelvis, perinephric, perirenal, ureter, ureteral, ureteric"}
  stomach: {is: abdomen, terms: "gastric, cardia"}
  bowel:
    is: abdomen
    terms: intestine, intestinal, duodenum, duodenal, jejunum, jejunal, ileum, ileal, colon, colonic, cecum, cecal, appendix, appendiceal, sigmoid
  pelvis:
    terms: pelvic, pelvien, pelvienne, abdominopelvic, bladder, urethra, urethral, prostate, prostatic, rectum, rectal, anal, perineum, perineal, iliac, ilium, pubic, pubis,
      ischium, sacroiliac, inguinal, scrotum, scrotal, testis, testes, testicle, testicular, vagina, vaginal, cervix
  uterus: {is: pelvis, terms: "uterine, intrauterine, endometrium, endometrial, myometrium, hysterosalpingogram, hysterosalpingography"}
  ovary: {is: pelvis, terms: "ovarian, adnexa, adnexal, fallopian"}
  spine:
    overlaps: neck, chest, abdomen, pelvis
    terms: spinal, vertebra, vertebral, intervertebral, paraspinal, rachis, sacrum, sacral, coccyx, thoracolumbar
  cervical spine: {is: spine, terms: "c spine, cervical spinal|vertebra|cord|disc, odontoid, atlantoaxial, c1|c2|c3|c4|c5|c6|c7"}
  thoracic spine: {is: spine, terms: "dorsal spine, thoracic spinal|vertebra|cord, t5|t6|t7|t8|t9|t10|t11|t12"}
  lumbar spine: {is: spine, terms: "lumbar, lombaire, lumbosacral, l1|l2|l3|l4|l5"}
  upper limb: upper extremity, arm, forearm, humerus, humeral, ulna, ulnar, radius, radial artery, brachial
  shoulder: {is: upper limb, overlaps: chest, terms: "scapula, clavicle, glenoid, glenohumeral, acromion, acromioclavicular, coracoid, rotator cuff, supraspinatus, humeral head|neck"}
  elbow: {is: upper limb, terms: "olecranon, radial head|neck"}
  hand: {is: upper limb, terms: "wrist, finger, thumb, carpal, metacarpal, metacarpal head, scaphoid, lunate"}
  lower limb: lower extremity, leg, thigh, calf, femur, femoral, tibia, tibial, fibula, fibular, popliteal
  hip: {is: lower limb, overlaps: pelvis, terms: "hanche, acetabulum, acetabular, trochanter, trochanteric, femoral head|neck, head|neck of femur, head|neck of the femur, proximal femur"}
  knee: {is: lower limb, terms: "genou, patella, patellar, meniscus, meniscal, cruciate, acl, tibial plateau, femoral condyle"}
  foot: {is: lower limb, terms: "feet, ankle, toe, heel, calcaneus, calcaneal, talus, talar, tarsal, metatarsal, metatarsal head, malleolus, achilles, hallux"}

side:
  left: gauche
  right: droit, droite
  bilateral:
    is: left, right
    terms: bilaterally, bilaterale, bibasilar, bibasal, left and right, right and left,
      both side|lung|kidney|hip|knee|hand|feet|leg|eye|orbit|ovary|breast|shoulder|lower|upper|hemisphere|adrenal

contrast:
  contrast:
    terms: contraste, enhanced, postcontrast, gadolinium, gd, cect, ceus, enhancing, enhancement, nonenhancing, non enhancing, arterial|venous|portal phase, barium, gastrografin,
      no contrast enhancement|extravasation|leak|uptake, with and without contrast, with and without * contrast
    denials: no contrast, no intravenous|iv contrast, unenhanced, nonenhanced, noncontrast, precontrast, pre contrast, non contrast enhanced, non contrasted, ncct, nect, plain|native ct|computed, sans injection,
      without contrast|gadolinium, without contrast enhancement, without|before intravenous|iv|oral contrast, before contrast, without * of contrast,
      with and without contrast, with and without * contrast

finding:
  abnormality:
    vague: true
    say: an abnormality
    terms: pathology, abnormal|pathological finding, abnormal signal|appearance, acute|active disease|process|finding, cardiopulmonary disease|process|finding
  lesion: {is: abnormality, vague: true, say: a lesion}
  mass: {is: lesion, say: a mass, terms: "masse, space occupying lesion, mass lesion"}
  tumour:
    is: mass
    say: a tumour
    terms: tumeur, tumoral, neoplasm, neoplasia, cancer, malignancy, carcinoma, adenocarcinoma, cholangiocarcinoma, hcc, sarcoma, osteosarcoma, chondrosarcoma, liposarcoma,
      leiomyosarcoma, lymphoma, melanoma, myeloma, adenoma, lipoma, hemangioma, meningioma, schwannoma, neurofibroma, glioma, glioblastoma, astrocytoma, teratoma, myxoma,
      osteoma, osteochondroma, fibroma, leiomyoma, fibroid, thymoma, hamartoma, pheochromocytoma, paraganglioma, macroadenoma, angiomyolipoma, neuroblastoma, gist, mesothelioma
  metastasis: {is: tumour, say: metastases, terms: "metastasis, metastatic, carcinomatosis"}
  nodule: {is: lesion, say: a nodule, terms: "micronodule, nodular lesion|mass|metastasis|metastases, reticulonodular, fibronodular"}
  nodularity: {is: lesion, terms: "nodular opacity|density|infiltrate|thickening|contour|pattern"}
  cyst: {is: lesion, say: a cyst, terms: "cystic, multicystic, polycystic, pseudocyst, keratocyst, kyste, kystique"}
  polyp: {is: lesion, say: a polyp, terms: polypoid}
  granuloma: {is: lesion, say: a granuloma, terms: granulomatous}
  lucency: {is: lesion, say: a lucency, terms: "radiolucency, radiolucent, lucent, lytic, osteolytic, osteolysis, lysis"}
  sclerosis: {is: abnormality, terms: "sclerotic, osteosclerosis, osteoblastic"}
  erosion: {is: abnormality, terms: "eroding, erosive, destruction, destructive, resorption"}
  calcification: {is: abnormality, terms: "calcified, calcific, calcinosis, microcalcification, nephrocalcinosis, ossification"}
  stone: {is: abnormality, say: a stone, terms: "calculus, calculi, gallstone, lithiasis, cholelithiasis, choledocholithiasis, nephrolithiasis, urolithiasis, appendicolith, sialolith"}
  fluid: {is: abnormality, say: a fluid collection, terms: "collection, free fluid, seroma"}
  abscess: {is: fluid, say: an abscess, terms: "abces, empyema"}
  effusion: {is: fluid, say: an effusion, terms: epanchement}
  pleural effusion:
    is: effusion
    terms: pleural fluid|collection, hydrothorax, hemothorax, hydropneumothorax, hemopneumothorax, pleural and|or pericardial effusion,
      pericardial and|or pleural effusion, parapneumonic|subpulmonic effusion, fluid in|within the fissure|pleural, fluid in|within the * fissure|pleural
  joint effusion: {is: effusion, say: a joint effusion, terms: "knee|hip|elbow|shoulder|ankle|suprapatellar|glenohumeral effusion, hemarthrosis, lipohemarthrosis"}
  pericardial effusion: {is: effusion, terms: "pericardial fluid, tamponade, hemopericardium, pleural and|or pericardial effusion, pericardial and|or pleural effusion"}
  ascites: {is: fluid, terms: ascitic}
  haemorrhage: {is: abnormality, terms: "hemorrhagic, hematoma, hematome, sah, bleeding, bleed, hemoperitoneum"}
  oedema: {is: abnormality, terms: edematous}
  pulmonary oedema: {is: oedema, terms: "lung|interstitial|alveolar|perihilar edema"}
  swelling: {is: abnormality, terms: "swollen, soft tissue edema, subcutaneous edema"}
  congestion: {is: abnormality, terms: "congested, cephalization, vascular redistribution, pulmonary venous hypertension"}
  heart failure: {is: abnormality, terms: "chf, cardiac failure"}
  opacity:
    is: abnormality
    say: an opacity
    terms: opacite, infiltrate, ground glass, airspace disease, air space disease, haziness, airspace|space|lung|lobe|basilar|bibasilar|parenchymal opacification, nodular opacity|density
    denials: lung|lungs are|is|remain clear, lung are * clear, lung are * and clear, lung are * * and clear, lung clear, clear lung, lung field are clear
  consolidation: {is: opacity, terms: "consolidative, consolidated"}
  atelectasis: {is: opacity, terms: "atelectatic, atelectases, lung|lobe|lobar|segment|segmental collapse, collapsed lung|lobe, collapse of the lung|lingula, collapse of the * lung|lobe, collapse of the * * lobe, lung|lobe is collapsed"}
  inflammation:
    is: abnormality
    terms: inflammatory, inflamed, infection, stranding, appendicitis, pancreatitis, cholecystitis, colitis, diverticulitis, osteomyelitis, sinusitis, spondylodiscitis,
      synovitis, tenosynovitis, enthesitis, pyelonephritis, tuberculosis, cholangitis, sacroiliitis, septic|rheumatoid|psoriatic|inflammatory arthritis
  pneumonia: {is: inflammation, terms: "pneumonic, pna, pneumonitis, bronchopneumonia"}
  pneumothorax: {is: abnormality, say: a pneumothorax, terms: "pneumothoraces, hydropneumothorax, hemopneumothorax, ptx, pleural air"}
  free air: {is: abnormality, terms: "free gas, free * air|gas, free * * air|gas, air|gas collection, pneumoperitoneum, pneumomediastinum, pneumopericardium, pneumocephalus, subcutaneous|surgical|tissue|mediastinal|wall emphysema, air|gas under"}
  emphysema: {is: abnormality, terms: emphysematous}
  bulla: {is: abnormality, say: a bulla, terms: "bullous, bleb"}
  COPD: {is: abnormality, terms: "obstructive lung|pulmonary|airway disease"}
  hyperinflation: {is: abnormality, terms: "hyperinflated, hyperexpanded, hyperexpansion, hyperaerated, hyperaeration, overinflated, hyper|over inflated|inflation|expanded|expansion"}
  low lung volume: {is: abnormality, terms: "hypoinflated, hypoinflation, underinflated, lung volume is|are|remain low"}
  fibrosis: {is: abnormality, terms: "fibrotic, honeycombing"}
  scarring: {is: abnormality, terms: "scar, scarred, cicatricial"}
  cavitation: {is: abnormality, terms: "cavitary, cavitating, cavitated, lung|pulmonary|walled cavity"}
  enlargement: {is: abnormality, terms: "enlarged, hypertrophy, hypertrophic, hypertrophied, hepatomegaly, splenomegaly, hepatosplenomegaly, nephromegaly, goiter, goitre"}
  cardiomegaly:
    is: enlargement
    terms: enlarged heart|cardiac, large heart, cardiac|heart enlargement, enlargement of heart|cardiac, enlargement of the heart|cardiac,
      borderline|increased heart|cardiac size, increase in heart|cardiac size, increased cardiothoracic ratio|index, increase of|in the cardiothoracic
    denials: normal heart|cardiac|cardiomediastinal size|silhouette|contour, normal size|sized heart, normal heart
    parts: heart, heart size|shadow|silhouette, cardiac size|silhouette|shadow|contour|outline, cardiac and mediastinal, cardiomediastinal, cardio mediastinal, cardiothoracic ratio|index
    abnormal: enlarged, large, borderline, borderline enlarged, normal or|to enlarged, normal or|to * enlarged, increased
    normal: normal, unremarkable, wnl, borderline normal
  mediastinal widening:
    is: enlargement
    terms: wide|widened|enlarged mediastinum|cardiomediastinum|cardiomediastinal, widened|enlarged mediastinal contour|silhouette, mediastinal|cardiomediastinal enlargement,
      widening|enlargement of the mediastinum|cardiomediastinal, widening of the * mediastinum
    denials: normal cardiomediastinal size|silhouette|contour, normal mediastinum, normal mediastinal contour
    parts: mediastinum, cardiomediastinal, cardio mediastinal, mediastinal contour|silhouette|width
    abnormal: wide, widened, enlarged
    normal: normal, unremarkable, wnl
  lymphadenopathy:
    is: enlargement
    terms: adenopathy, adenopathie, enlarged lymph, enlarged * lymph, enlarged * * lymph, node enlargement
    parts: lymph node
    abnormal: enlarged
  dilatation: {is: abnormality, terms: "dilation, dilated, distended, distension, distention, ectasia, ectatic"}
  aneurysm: {is: dilatation, say: an aneurysm, terms: "aneurysmal, aneurism, anevrisme, pseudoaneurysm"}
  hydronephrosis: {is: dilatation, terms: "hydroureter, hydroureteronephrosis, hydronephrotic"}
  hydrocephalus: {is: dilatation, terms: ventriculomegaly}
  bronchiectasis: {is: dilatation}
  thickening: {is: abnormality, terms: "thickened, epaississement"}
  pleural thickening: {is: thickening, terms: "thickened pleura, pleural plaque|scar|scarring, fibrothorax, apical cap|capping"}
  stenosis: {is: abnormality, terms: "stenoses, stenotic, stenosed, narrowing, narrowed, stricture, restenosis, coarctation"}
  obstruction: {is: abnormality, terms: "obstructed, obstructing, occlusion, occluded, occluding, ileus, volvulus"}
  thrombus: {is: abnormality, say: a thrombus, terms: "thrombi, thrombosis, thrombosed, thrombotic, clot, embolus, emboli, embolism, thromboembolism"}
  filling defect: {is: abnormality, say: a filling defect}
  dissection: {is: abnormality, say: a dissection, terms: "dissecting, intimal flap"}
  infarct: {is: abnormality, say: an infarct, terms: "infarction, infarcted, ischemia, ischemic, stroke"}
  necrosis: {is: abnormality, terms: "necrotic, osteonecrosis"}
  atrophy: {is: abnormality, terms: "atrophic, atrophied"}
  fracture: {is: abnormality, say: a fracture, terms: "fractured, fx, nonunion, non union"}
  dislocation: {is: abnormality, say: a dislocation, terms: "dislocated, subluxation, luxation, spondylolisthesis"}
  tear: {is: abnormality, say: a tear, terms: "torn, rupture, ruptured, laceration, perforation, perforated"}
  degenerative change: {is: abnormality, terms: "degenerative, degeneration, osteoarthritis, arthritis, arthrosis, osteophyte, spondylosis"}
  deformity: {is: abnormality, say: a deformity, terms: "deformation, deformed"}
  scoliosis:
    is: deformity
    terms: scoliotic, dextroscoliotic, levoscoliotic, kyphoscoliosis, dextroscoliosis, levoscoliosis, rotoscoliosis, dextrorotoscoliosis, levorotoscoliosis, dextrocurvature, levocurvature,
      dextro|levo|convex|dextroconvex|levoconvex|lateral|rightward|leftward|spine|spinal|shaped|thoracic|thoracolumbar|lumbar curvature,
      curvature of the spine|thoracic|thoracolumbar|lumbar
  kyphosis: {is: deformity, terms: "kyphotic, kyphoscoliosis, kyphotic curvature, gibbus"}
  hernia: {is: abnormality, say: a hernia, terms: "herniation, herniated, herniating, hernie, disc protrusion|prolapse|extrusion"}
  fistula: {is: abnormality, say: a fistula, terms: "fistule, fistulous"}
  leak: {is: abnormality, say: a leak, terms: "leakage, extravasation, endoleak"}
  diverticulum: {is: abnormality, say: a diverticulum, terms: "diverticula, diverticulosis, outpouching"}
  intussusception: {is: abnormality}
  malformation:
    is: abnormality
    say: a malformation
    terms: avm, agenesis, hypoplasia, hypoplastic, dysplasia, anomalous, septal defect, atresia, hemivertebra, polydactyly, syndactyly, omphalocele, gastroschisis,
      spina bifida, cor triatriatum, horseshoe|ectopic kidney, horseshoe shaped kidney
  mass effect: {is: abnormality, terms: "compression, compressing, compressed, compressive|pressure effect, midline|mediastinal shift"}
  regurgitation: {is: abnormality, terms: "regurgitant, reflux"}
  vegetation: {is: abnormality, say: a vegetation}
  foreign body: {is: abnormality, say: a foreign body, terms: "foreign object, bullet"}
  stent: {say: a stent, terms: "stenting, stented, endograft", denials: stent removal}
  catheter: {say: a catheter, terms: "picc, central line, central venous line, jugular|ij|subclavian|arterial line, port a cath, portacath, mediport, chest|infusion port, swan ganz, cannula, guidewire, guide wire", denials: "catheter|picc removal"}
  tube: {say: a tube, terms: "drain, ett, tracheostomy", denials: "tube|drain removal, extubation, extubated"}
  pacemaker: {say: a pacemaker, terms: "defibrillator, icd, aicd, pacer, pacing lead|wire"}
  implant: {say: an implant, terms: "prosthesis, prostheses, prosthetic, arthroplasty, hemiarthroplasty, tka, hip|knee|valve|joint replacement"}
  fixation: {terms: "screw, nail, nailing, plating, fixator, arthrodesis, osteosynthesis, k|kirschner wire, hardware, locking|compression plate, tension band, cerclage, spinal|posterior instrumentation, spondylodesis"}
  clip: {say: a clip, terms: coil}

cues:
  # A cue governs the findings after it, or before it if its kind ends in _after. One in _next governs the next word only.
  negation: "no, not, without, neither, nor, sans, nil, absence of, absent, lack of, free|clear of, negative for, no evidence|sign of|for, without evidence|sign of,
    not show|reveal|demonstrate|showing, failed to show|reveal|demonstrate, resolution|disappearance|removal|clearing|clearance of, resolved, ruled|ruling out, rather than,
    to suggest|indicate, no longer a|an|any, no longer evidence, excludes the|a|an, no * evidence|sign|finding of|for, no * * evidence|sign|finding of|for,
    negative|absent :, negative|absent for|finding :, no evidence|sign of|for :,
    w o, neg for, w o evidence|sign of|for"
  negation_after: ": none|absent|negative|nil, : not seen|present|identified|visualized,
    not seen|visualized|identified|observed|detected|present|noted|found|evident|visible|demonstrated|appreciated|apparent|detectable|suspected,
    not definitely|clearly|convincingly|currently seen|visualized|identified|present|evident|visible|demonstrated|appreciated,
    is|are|was|were not seen|visualized|identified|observed|detected|present|noted|found|evident|visible|demonstrated|appreciated|apparent|detectable|suspected,
    no longer, is|are|was|were absent|excluded|removed|resolved|gone, disappeared, was|were|is|are ruled out, has|have been removed|excluded|ruled,
    has|have|had resolved|disappeared|cleared, has|have|had|is|are completely|fully|now|since|essentially resolved|disappeared|cleared,
    has|have since been removed, can be excluded|ruled, removed|excluded .|;, ruled out .|;, resolved|removed since"
  # The same, but a comma may come just before it.
  resolution: now|since resolved|removed|cleared, now completely|fully resolved, which has|have|is resolved|cleared|disappeared, which has|have|is now|since|completely resolved|cleared,
    which is|are no longer, resolved .|;
  negation_next: non
  doubt: possible, possibly, possibility of, probable, probably, likely, suspected, suspect, questionable, questionably, doubtful, question, query, equivocal, presumed, presumably,
    may, might, could, maybe, perhaps, if any, rule out, r o, versus, vs, differential, consideration|diagnosis include|including,
    may|might|could be due to, may|might|could * be due to, likely|possibly|probably due to, thought|favored|felt to, favor, favoring, favored,
    appear|seem to suggest, cannot|not exclude, cannot|not rule out, cannot|not entirely|completely|definitely|totally|fully|confidently|reliably exclude|rule,
    unable|difficult|hard|impossible to exclude|rule, unable|difficult|hard|impossible to * exclude|rule, not possible|able|sufficient to exclude|rule,
    it is|remains difficult|hard|impossible to exclude|rule, it is|remains difficult|hard|impossible to * exclude|rule, it would be difficult|hard to,
    not possible|able to * exclude|rule, not allow|permit|enable * to exclude|rule, not allow|permit exclusion, not allow|permit the exclusion
  doubt_after: cannot|not be excluded|ruled, cannot|not be * excluded|ruled, cannot|not * be excluded|ruled, not excluded|ruled, not been excluded|ruled, not been * excluded|ruled,
    not entirely|completely|definitely|totally|fully|yet excluded|ruled, not yet been excluded|ruled, difficult|hard|impossible to exclude|rule .|out,
    is|are|remain difficult|hard|impossible to exclude|rule, is|are|remain difficult|hard|impossible to * exclude|rule, would be difficult|hard to exclude|rule,
    is|are|was|were suspected|questioned|considered|suggested, is|are|remain possible|unlikely|questionable|equivocal, is|are also possible, is|are less likely, is|are likely .|;,
    unlikely|suspected|possible .|;, less likely .|;, is|remain a possibility|consideration, is|are also a possibility|consideration, is|are in the differential,
    may|might|could be present, may|might|could also be present, should|must|could|may be considered|excluded|ruled, to be excluded|ruled, versus, vs
  doubt_next: "?"
  # It doubts the phrase that it opens, as in "?Small left effusion".
  doubt_opening: "?"
  # The lead of a list, which governs each item.
  negation_list: no, is|are no, without, negative, negatives, absent, negative|neg for, pertinent|relevant negative, negative|absent finding, not seen|identified|present, absence of,
    no|without evidence|sign|finding of|for, no * evidence|sign|finding of|for, no evidence|sign, none of the following, negative|neg for the following, no evidence|sign of|for the following,
    no evidence|sign of|for any of the following, following are absent, following are not seen|identified|present
  doubt_list: possible, differential, differential diagnosis, differential|diagnosis|consideration|possibility include, suspicious|concerning for, cannot exclude, cannot rule out
  aside_list: history|hx of, evaluate|assess for
  # A doubt, unless a denial governs it.
  hint: suggest, suggesting, suggested, suggestive|suggestion of|for, suspicious|suspicion|concerning|concern|worrisome for|of
  # A finding that is only named: in a history, in an earlier study, or as what to look for.
  aside: history|hx of, h o, mimicking, simulating, evaluate|evaluation|assess|assessment|correlate|correlation|screening|monitor|look|workup for, correlate clinically for, for evaluation|detection of,
    to evaluate|assess|exclude|detect, to rule out, and exclude, risk of|for, sensitive|insensitive|sensitivity for, treated|treatment for, to ensure|document|confirm resolution,
    to ensure|document|confirm * resolution, prior|previous|earlier|outside study|exam|examination|radiograph|film|scan|ct|imaging|report showed|demonstrated|revealed|described,
    prior|previous|earlier|outside * study|exam|examination|radiograph|film|scan|ct|ray showed|demonstrated|revealed|described
  aside_after: may|might not be seen|visible|demonstrated|evident|apparent|detected, can|may be occult|missed|obscured, can|may be radiographically occult, protocol,
    in his|her|the|a mother|father|sister|brother|sibling|parent|son|daughter|aunt|uncle|cousin|grandmother|grandfather|grandparent|wife|husband .|;|and
  # The same, up to the next comma.
  request: if, recommend, recommended, recommending, advise, please
  # The same, of somebody else.
  relative: mother|father|sister|brother|sibling|parent|son|daughter|aunt|uncle|cousin|grandmother|grandfather|grandparent|wife|husband had|has|have|with|died|developed|suffered,
    mother|father|sister|brother|sibling|parent|son|daughter|aunt|uncle|cousin|grandmother|grandfather|grandparent|wife|husband had|has|have|died|suffered with|of|from,
    mother|father|sister|brother|sibling|parent|son|daughter|aunt|uncle|cousin|grandmother|grandfather|grandparent|wife|husband diagnosed|treated with|for,
    mother|father|sister|brother|sibling|parent|son|daughter|aunt|uncle|cousin|grandmother|grandfather|grandparent|wife|husband was|were|is diagnosed|treated with|for,
    mother|father|sister|brother|sibling|parent|son|daughter|aunt|uncle|cousin|grandmother|grandfather|grandparent|wife|husband also had|has, family history|hx, fhx
  # After a comma or an "and", it ends a denial unless an "or" follows. A deniable one needs a verb after it too.
  degree: moderate, moderately, severe, marked, extensive, massive, mild, small, trace, tiny, minimal
  deniable_degree: large, significant, new, bilateral, left, right
  stop: but, however, although, though, except, apart|aside from, other than, whereas, while, which, with, show, showed, showing, shown, reveal, revealed, revealing,
    demonstrate, demonstrated, demonstrating, depicting, there, note, after, following, despite, due to, because, causing, otherwise
  stop_forward:
    - is
    - are
    - was
    - were
    - and a|an|the|new|stable|unchanged|persistent|mild|minimal
    - of|in|within|into|to|from|by|on|at|around|inside|through|between the|this
    - "seen|identified|noted ,"
    - ", stable|unchanged|persistent|persisting|mild|minimal|small|trace|tiny|slight|improved|improving|borderline|again|old|healed"
  # What follows a finding on a form. "( )" stands for (-).
  answer_yes: yes, y, present, positive, true, seen, 1
  answer_no: no, n, none, nil, absent, negative, neg, false, 0, ( ), no evidence|sign, none|not seen|identified|present|detected, resolved
  answer_doubt: "?, possible, possibly, probable, likely, maybe, suspected, uncertain, equivocal, indeterminate, questionable, unclear"
  answer_unknown: n a, na, unknown, not assessed|assessable|evaluated|applicable
  findings_heading: findings, observations, description, report text|body
  heading: impression, conclusion, opinion, summary, interpretation, result, report, comment, addendum, lung, pleura, heart, mediastinum, chest, bone, abdomen, device,
    line and tube, tube and line, soft tissue
  skipped_heading: indication, history, hx, clinical history|indication|information|details|data|question|statement|notes|diagnosis|context|summary|findings, clinical,
    reason, reason for exam|examination|study|request|referral, reason for the|this exam|examination|study, request, question, referral, symptom, complaint,
    history of present illness, medical condition, admitting|referring|provisional|preoperative diagnosis, comparison, comparison study|exam|film, prior, prior|previous study|exam|report,
    technique, exam, examination, procedure, protocol, recommendation, notification, reason for *, reason for * *, reason for * * *, clinical concern|query|problem|impression|suspicion, fhx, pmh, pmhx
  # Any other heading ends a skipped section, unless it has one of these words.
  skipped_word: reason, indication, history, hx, dx, question, query, concern, clinical, symptom, complaint, request, requested, referral, referring, referred, ordering, provisional, working,
    admitting, suspected, suspicion, rule out, r o, evaluate, exclude, known, past, prior, previous, comparison, compared, risk, problem, surgery, medication, allergy, technique, protocol, dose,
    follow up, recommend, recommended, recommendation, purpose, background, presentation, additional information, patient
  # HTML tags that break a line, and what ticks a box.
  line_tag: p, br, div, li, ul, ol, tr, hr, h1, h2, h3, h4, h5, h6
  tick: x
  # Where a finding is, besides the regions. What it is only seen `overlying` is not its site.
  in_lungs: lung, pulmonary, interstitial, alveolar, airspace, airway, hilar, hilum, hila, suprahilar, infrahilar, bibasilar, bibasal, retrocardiac, lingular, midlung, endobronchial, mediastinal,
    right|left base|apex|basilar|basal|apical, upper|mid|middle|lower zone, rul, rml, rll, lul, lll
  outside_lungs: marrow, bone, bony, osseous, subchondral, vasogenic, cytotoxic, peritumoral, perilesional, periportal, mucosal, submucosal, chest|body wall, subcutaneous, skin, cutaneous,
    muscle, muscular, intramuscular, joint, extremity, limb, pedal, pitting, peripheral edema, soft tissue edema, breast, axilla, axillary, myocardial, atrial, cord, endplate, vertebral, glottic, subglottic
  overlying: over, overlying, overlie, projecting, projected, superimposed, above, below, near, adjacent, behind, from, level
  verb: is, are, was, were, remain, remained, appear, seem, look, has|have been, be
  alternative: or, nor
  all_clear: normal, unremarkable, clear, negative, nad, wnl, no acute|active
  filler: a, an, the, any, or, and, focal, definite, obvious, evident, visible, apparent, discrete
  place: in, of, on, at, within, around, along, elsewhere
  panels: ( a|b|c|d ), a|b|c|d ), . a:|b:, . b ., panel, inset, ( left|right|top|bottom|upper|lower ), compared, comparison, previous, previously, prior, before, corresponding,
    respectively, followed by, fused, fusion, whereas, confirmed, guided

ignore:
  modality: mr jet, allow|allowed|enable|enabled|give|gave|let|help|helped us
  plane: frontal, lateral, oblique, axial skeleton|length|loading|load, intra|extra axial, sagittal sinus|suture|balance|diameter, coronal suture|third|alignment|balance, ap diameter|dimension|window,
    anteroposterior diameter|dimension
  region: arrow head, c arm, long|short|lateral|medial head, aneurysm|aneurysmal|wide|narrow neck, neck of the aneurysm, other hand, right|left hand side, en|de face,
    sigmoid sinus, sinuses of valsalva, coronary|aortic sinuses, bladder neck, ventricular system
  side: ( left|right ), left|right panel|image|picture|column|figure, left to right, right to left, right after|before|angle, was|were|been left,
    left|right ventricle|ventricular|atrium|atrial|heart|coronary|circumflex, left anterior descending, left main coronary, left|right anterior oblique
  contrast: enhanced depth, in contrast, by contrast, phase contrast, acoustic enhancement, echo contrast
  finding: mass like, good|bone|bony|fracture consolidation, body mass, bone mass, cystic duct|artery|fibrosis, fallopian|uterine|eustachian|neural tube, multiple|tuberous sclerosis, balloon dilation|dilatation,
    node|neck dissection, data collection, head|surface|body coil, video|movie clip, stroke volume, nail bed, mass index, enlarged view|image, compression garment|stocking, lateral mass of,
    normal spinal|thoracic|lumbar curvature, normal curvature of the spine|thoracic|lumbar, wire|screw|rod|lead|catheter|stent|hardware fracture,
    fractured wire|screw|rod|lead|catheter|stent|sternotomy, wire|screw|rod|lead is|are fractured, emphysematous cholecystitis|pyelonephritis|cystitis
  cues: no change|increase|decrease|improvement|worsening|progression|growth, no significant|interval|appreciable|substantial|definite change|increase|decrease|improvement,
    no|without significant|appreciable interval change, without change, without significant|interval change, not changed|increased|improved, not significantly|appreciably changed,
    w o contrast|iv|intravenous|change, w o significant|interval change, with|w and|or w o, w w o,
    not only, not well, not as, with and without, with or without, consistent|compatible with, in keeping with, small or|to moderate|large, mild or|to moderate,
    partial|incomplete|near|high|low|spatial|without|no resolution|clearing of, near|nearly|almost complete|total resolution|clearing of, partial interval resolution|clearing of,
    not|partially|partly|nearly|almost|largely|mostly|incompletely resolved|cleared, not|nearly|almost completely|fully|entirely|yet resolved|cleared, as if
