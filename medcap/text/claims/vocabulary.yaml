# medcap's claim vocabulary for radiology in English, written by a language model. docs/claims.md describes the format.
# Commas separate phrases, `a|b` is either word, and `*` is any one word. A value's `say`, or else its name, is a term too.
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
  nodule: {is: lesion, say: a nodule, terms: "nodular, micronodule, nodularity"}
  cyst: {is: lesion, say: a cyst, terms: "cystic, multicystic, polycystic, pseudocyst, kyste, kystique"}
  polyp: {is: lesion, say: a polyp, terms: polypoid}
  granuloma: {is: lesion, say: a granuloma, terms: granulomatous}
  lucency: {is: lesion, say: a lucency, terms: "radiolucency, radiolucent, lucent, lytic, osteolytic, osteolysis"}
  sclerosis: {is: abnormality, terms: "sclerotic, osteosclerosis, osteoblastic"}
  erosion: {is: abnormality, terms: "eroding, erosive, destruction, destructive, resorption"}
  calcification: {is: abnormality, terms: "calcified, calcific, calcinosis, microcalcification, nephrocalcinosis, ossification"}
  stone: {is: abnormality, say: a stone, terms: "calculus, calculi, gallstone, lithiasis, cholelithiasis, choledocholithiasis, nephrolithiasis, urolithiasis"}
  fluid: {is: abnormality, say: a fluid collection, terms: "collection, free fluid, seroma"}
  abscess: {is: fluid, say: an abscess, terms: "abces, empyema"}
  effusion: {is: fluid, say: an effusion, terms: epanchement}
  pleural effusion: {is: effusion, terms: "pleural fluid, hydrothorax, hemothorax, hydropneumothorax, pleural and pericardial effusion"}
  pericardial effusion: {is: effusion, terms: "pericardial fluid, tamponade, hemopericardium, pleural and pericardial effusion"}
  ascites: {is: fluid, terms: ascitic}
  haemorrhage: {is: abnormality, terms: "hemorrhagic, hematoma, hematome, sah, bleeding, bleed, hemoperitoneum"}
  oedema: {is: abnormality, terms: "edematous, swelling"}
  opacity:
    is: abnormality
    say: an opacity
    terms: opacite, infiltrate, ground glass, airspace disease, air space disease, haziness
    denials: lung|lungs are|is|remain clear, lung are * clear, clear lung, lung field are clear
  consolidation: {is: opacity, terms: "consolidative, consolidated"}
  atelectasis: {is: opacity, terms: "atelectatic, lung|lobe|lobar|segment|segmental collapse, collapsed lung"}
  inflammation:
    is: abnormality
    terms: inflammatory, inflamed, infection, stranding, appendicitis, pancreatitis, cholecystitis, colitis, diverticulitis, osteomyelitis, sinusitis, spondylodiscitis,
      synovitis, tenosynovitis, enthesitis, pyelonephritis, tuberculosis, cholangitis, sacroiliitis
  pneumonia: {is: inflammation, terms: "pneumonitis, bronchopneumonia"}
  pneumothorax: {is: abnormality, say: a pneumothorax, terms: "pneumothoraces, hydropneumothorax, hemopneumothorax"}
  free air: {is: abnormality, terms: "free gas, free * air|gas, free * * air|gas, air|gas collection, pneumoperitoneum, pneumomediastinum, pneumopericardium, pneumocephalus, subcutaneous|surgical emphysema, air|gas under"}
  emphysema: {is: abnormality, terms: "emphysematous, bulla, bullous, copd, hyperinflation, hyperinflated, hyperexpanded"}
  fibrosis: {is: abnormality, terms: "fibrotic, scarring, scar, honeycombing"}
  cavitation: {is: abnormality, terms: "cavitary, cavitating, cavitated"}
  enlargement: {is: abnormality, terms: "enlarged, hypertrophy, hypertrophic, hypertrophied, hepatomegaly, splenomegaly, hepatosplenomegaly, nephromegaly, goiter, goitre"}
  cardiomegaly:
    is: enlargement
    terms: enlarged heart|cardiac, cardiac enlargement, heart|silhouette is enlarged, heart|silhouette is * enlarged, heart size is enlarged, heart size is * enlarged,
      enlargement of the heart|cardiac
    denials: normal heart|cardiac size|silhouette, heart size normal, heart is normal, heart is not enlarged, heart size is|are normal, heart size within normal, heart size is within normal,
      heart size and * * are normal|within, cardiac|cardiomediastinal silhouette is|are normal|unremarkable, cardiac|cardiomediastinal silhouette is within normal
  lymphadenopathy: {is: enlargement, terms: "adenopathy, adenopathie, enlarged lymph, enlarged * lymph, enlarged * * lymph, node enlargement"}
  dilatation: {is: abnormality, terms: "dilation, dilated, distended, distension, distention, ectasia, ectatic"}
  aneurysm: {is: dilatation, say: an aneurysm, terms: "aneurysmal, aneurism, anevrisme, pseudoaneurysm"}
  hydronephrosis: {is: dilatation, terms: "hydroureter, hydroureteronephrosis, hydronephrotic"}
  hydrocephalus: {is: dilatation, terms: ventriculomegaly}
  bronchiectasis: {is: dilatation}
  thickening: {is: abnormality, terms: "thickened, epaississement"}
  stenosis: {is: abnormality, terms: "stenoses, stenotic, stenosed, narrowing, narrowed, stricture, restenosis, coarctation"}
  obstruction: {is: abnormality, terms: "obstructed, obstructing, occlusion, occluded, occluding, ileus, volvulus"}
  thrombus: {is: abnormality, say: a thrombus, terms: "thrombi, thrombosis, thrombosed, thrombotic, clot, embolus, emboli, embolism, thromboembolism"}
  filling defect: {is: abnormality, say: a filling defect}
  dissection: {is: abnormality, say: a dissection, terms: "dissecting, intimal flap"}
  infarct: {is: abnormality, say: an infarct, terms: "infarction, infarcted, ischemia, ischemic, stroke"}
  necrosis: {is: abnormality, terms: "necrotic, osteonecrosis"}
  atrophy: {is: abnormality, terms: "atrophic, atrophied"}
  fracture: {is: abnormality, say: a fracture, terms: "fractured, nonunion, non union"}
  dislocation: {is: abnormality, say: a dislocation, terms: "dislocated, subluxation, luxation, spondylolisthesis"}
  tear: {is: abnormality, say: a tear, terms: "torn, rupture, ruptured, laceration, perforation, perforated"}
  degenerative change: {is: abnormality, terms: "degenerative, degeneration, osteoarthritis, arthritis, arthrosis, osteophyte, spondylosis"}
  deformity: {is: abnormality, say: a deformity, terms: "deformation, deformed"}
  scoliosis: {is: deformity, terms: "kyphosis, kyphoscoliosis, dextroscoliosis, levoscoliosis"}
  hernia: {is: abnormality, say: a hernia, terms: "herniation, herniated, herniating, hernie, disc protrusion|prolapse|extrusion"}
  fistula: {is: abnormality, say: a fistula, terms: "fistule, fistulous"}
  leak: {is: abnormality, say: a leak, terms: "leakage, extravasation, endoleak"}
  diverticulum: {is: abnormality, say: a diverticulum, terms: "diverticula, diverticulosis, outpouching"}
  intussusception: {is: abnormality}
  malformation: {is: abnormality, say: a malformation, terms: "avm, agenesis, hypoplasia, hypoplastic, dysplasia, anomalous, septal defect"}
  mass effect: {is: abnormality, terms: "compression, compressing, compressed, compressive|pressure effect, midline|mediastinal shift"}
  regurgitation: {is: abnormality, terms: "regurgitant, reflux"}
  vegetation: {is: abnormality, say: a vegetation}
  foreign body: {is: abnormality, say: a foreign body, terms: "foreign object, bullet"}
  stent: {say: a stent, terms: "stenting, stented, endograft"}
  catheter: {say: a catheter, terms: "picc, central line, central venous line, cannula, guidewire, guide wire"}
  tube: {say: a tube, terms: drain}
  pacemaker: {say: a pacemaker, terms: "defibrillator, icd, pacing lead|wire"}
  implant: {say: an implant, terms: "prosthesis, prostheses, prosthetic, arthroplasty, hemiarthroplasty, tka, hip|knee|valve|joint replacement"}
  fixation: {terms: "screw, nail, nailing, plating, fixator, arthrodesis, osteosynthesis, k|kirschner wire, hardware, locking|compression plate"}
  clip: {say: a clip, terms: coil}

cues:
  negation: no, not, without, neither, nor, sans, absence of, absent, lack of, free|clear of, negative for, no evidence|sign of|for, without evidence|sign of,
    not show|reveal|demonstrate|showing, failed to show|reveal|demonstrate, resolution|disappearance of, resolved, ruled|ruling out, no * to suggest, no * * to suggest,
    not suggestive|suspicious of|for, no * suggestive|suspicious of|for, rather than
  negation_after: ": none|absent|negative|nil, : no .|;, : not seen|present|identified|visualized,
    not seen|visualized|identified|observed|detected|present|noted|found|evident|visible|demonstrated, not detectable, is|are|was|were not detectable, no longer, is|are|was|were absent|excluded|removed,
    has|have|had resolved|disappeared, has|have|had completely resolved|disappeared, disappeared, was|were|is ruled out, has|have been removed|excluded,
    is|are|was|were not seen|visualized|identified|observed|detected|present|noted|found|evident|visible|demonstrated"
  negation_next: non
  doubt: possible, possibly, possibility of, probable, probably, likely, suspected, suspect, suspicious, suspicion of, suggest, suggesting, suggested, suggestive of, questionable, presumed, presumably,
    may, might, could, concerning|concern|worrisome for, rule out, cannot|not exclude, cannot|not rule out, versus, differential, thought to be
  doubt_after: cannot be excluded, cannot be ruled out, cannot|not be * excluded, not be excluded, not be ruled out, not excluded, is|are not excluded, is|are|was|were suspected,
    is|are possible, is|are likely
  stop: but, however, although, though, except, apart|aside from, whereas, while, which, with, show, showed, showing, shown, reveal, revealed, revealing, demonstrate, demonstrated, demonstrating,
    depicting, there, note, after, following, despite, due to, because, causing
  stop_forward: is, are, was, were, and a|an|the, of|in|within|into|to|from|by|on|at|around|inside|through|between the|this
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
    node|neck dissection, data collection, head|surface|body coil, video|movie clip, stroke volume, nail bed, mass index
  cues: no change|increase|decrease, no significant|interval change, no significant interval change, not only, partial|incomplete|near|high|low|spatial resolution of, not well, with and without, with or without
